import java.util.List;
import java.util.Properties;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.kstream.Consumed;
import org.apache.kafka.streams.kstream.Grouped;
import org.apache.kafka.streams.kstream.Materialized;
import org.apache.kafka.streams.kstream.Produced;
import org.apache.kafka.streams.processor.StateRestoreListener;

/**
 * Counts the words of topic "lines" into topic "counts", as "word=count", until it is stopped.
 * Arguments: bootstrap servers and state directory.
 */
public class WordCount {
    public static void main(String[] arguments) {
        Properties settings = new Properties();
        settings.put("application.id", "wordcount");
        settings.put("bootstrap.servers", arguments[0]);
        settings.put("state.dir", arguments[1]);
        settings.put("processing.guarantee", "exactly_once_v2");
        // Without a cache every count is written, so a lost or repeated one shows.
        settings.put("statestore.cache.max.bytes", "0");
        // A static member's successor need not wait for its session to expire.
        settings.put("group.instance.id", "only");

        StreamsBuilder builder = new StreamsBuilder();
        builder.stream("lines", Consumed.with(Serdes.String(), Serdes.String()))
            .flatMapValues(line -> List.of(line.split(" ")))
            .groupBy((key, word) -> word, Grouped.with("words", Serdes.String(), Serdes.String()))
            .count(Materialized.as("totals"))
            .toStream()
            .mapValues((word, count) -> word + "=" + count)
            .to("counts", Produced.with(Serdes.String(), Serdes.String()));

        KafkaStreams streams = new KafkaStreams(builder.build(), settings);
        streams.setGlobalStateRestoreListener(new RestoreReport());
        Runtime.getRuntime().addShutdownHook(new Thread(streams::close));
        streams.start();
    }

    static class RestoreReport implements StateRestoreListener {
        public void onRestoreStart(TopicPartition partition, String store, long start, long end) {}

        public void onBatchRestored(TopicPartition partition, String store, long end, long count) {}

        public void onRestoreEnd(TopicPartition partition, String store, long total) {
            System.out.println("restored " + total);
        }
    }
}
