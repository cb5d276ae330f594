import java.time.Duration;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.Future;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.clients.producer.RecordMetadata;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;

/**
 * Two members of a group consume what a producer sends; then a third takes over from their commits.
 * Arguments: servers, topic, group, records per round, and any producer settings as key=value.
 * Prints "sent", "first", "second" or "successor" with the partition, offset and value of each record.
 */
public class GroupRoundTrip {
    private static final Duration POLL = Duration.ofMillis(20);
    private static final String PADDING = "x".repeat(100);

    private final String servers;
    private final String topic;
    private final String group;
    private final int count;
    private final Map<String, Object> producerSettings = new HashMap<>();

    public static void main(String[] arguments) throws Exception {
        new GroupRoundTrip(arguments).run();
    }

    private GroupRoundTrip(String[] arguments) {
        servers = arguments[0];
        topic = arguments[1];
        group = arguments[2];
        count = Integer.parseInt(arguments[3]);
        producerSettings.put("bootstrap.servers", servers);
        for (String setting : List.of(arguments).subList(4, arguments.length)) {
            producerSettings.put(setting.split("=")[0], setting.split("=")[1]);
        }
    }

    private void run() throws Exception {
        try (var first = subscribe(); var second = subscribe()) {
            while (first.assignment().isEmpty() || second.assignment().isEmpty()) {
                poll("first", first);
                poll("second", second);
            }
            // By default a new group starts at the end of the log, so each member must look that up before any write.
            first.assignment().forEach(first::position);
            second.assignment().forEach(second::position);
            produce(0);
            for (int received = 0; received < count; ) {
                received += poll("first", first) + poll("second", second);
            }
        }
        produce(count);
        try (var successor = subscribe()) {
            for (int received = 0; received < count; ) {
                received += poll("successor", successor);
            }
        }
    }

    private KafkaConsumer<String, String> subscribe() {
        Map<String, Object> settings = Map.of("bootstrap.servers", servers, "group.id", group);
        var consumer = new KafkaConsumer<>(settings, new StringDeserializer(), new StringDeserializer());
        consumer.subscribe(List.of(topic));
        return consumer;
    }

    private void produce(int start) throws Exception {
        try (var producer = new KafkaProducer<>(producerSettings, new StringSerializer(), new StringSerializer())) {
            List<Future<RecordMetadata>> reports = new ArrayList<>();
            for (int number = start; number < start + count; number++) {
                reports.add(producer.send(new ProducerRecord<>(topic, "key-" + number, number + PADDING)));
            }
            for (int index = 0; index < count; index++) {
                RecordMetadata report = reports.get(index).get();
                print("sent", report.partition(), report.offset(), (start + index) + PADDING);
            }
        }
    }

    private static int poll(String name, KafkaConsumer<String, String> consumer) {
        var records = consumer.poll(POLL);
        for (ConsumerRecord<String, String> record : records) {
            print(name, record.partition(), record.offset(), record.value());
        }
        return records.count();
    }

    private static void print(String event, int partition, long offset, String value) {
        System.out.println(event + " " + partition + " " + offset + " " + value);
    }
}
