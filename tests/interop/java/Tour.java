import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.Properties;
import org.apache.kafka.clients.admin.AdminClient;
import org.apache.kafka.clients.admin.NewPartitions;
import org.apache.kafka.clients.admin.NewTopic;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.clients.consumer.ConsumerRecords;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;

/** The tour that test_clients.py describes, for any client from 1.0 on. Further arguments are consumer settings. */
public class Tour {
    static final int PARTITIONS = 3;
    static final int RECORDS = 30;
    static String servers;
    static String name;

    public static void main(String[] arguments) throws Exception {
        servers = arguments[0];
        name = arguments[1];
        administer();
        produce();
        consume(List.of(arguments).subList(2, arguments.length));
    }

    static void administer() throws Exception {
        try (AdminClient admin = AdminClient.create(settings(List.of()))) {
            NewTopic topic = new NewTopic(name, 1, (short) 1).configs(Map.of("retention.ms", "86400000"));
            admin.createTopics(List.of(topic, new NewTopic(name + "-deleted", 1, (short) 1))).all().get();
            admin.createPartitions(Map.of(name, NewPartitions.increaseTo(PARTITIONS))).all().get();
            admin.deleteTopics(List.of(name + "-deleted")).all().get();
            admin.listTopics().names().get().forEach(listed -> System.out.println("topic " + listed));
        }
    }

    static void produce() throws Exception {
        try (KafkaProducer<String, String> producer = producer()) {
            send(producer, "plain");
        }
        try (KafkaProducer<String, String> producer = producer("transactional.id=" + name)) {
            producer.initTransactions();
            producer.beginTransaction();
            send(producer, "aborted");
            producer.abortTransaction();
            producer.beginTransaction();
            send(producer, "committed");
            producer.commitTransaction();
        }
    }

    static void send(KafkaProducer<String, String> producer, String kind) throws Exception {
        for (int index = 0; index < RECORDS; index++) {
            producer.send(new ProducerRecord<>(name, index % PARTITIONS, null, kind + "-" + index)).get();
        }
    }

    static void consume(List<String> extra) throws Exception {
        Properties settings = settings(extra);
        settings.put("group.id", name);
        settings.put("isolation.level", "read_committed");
        settings.put("auto.offset.reset", "earliest");
        try (var consumer = new KafkaConsumer<>(settings, new StringDeserializer(), new StringDeserializer())) {
            consumer.subscribe(List.of(name));
            for (int committed = 0; committed < RECORDS; ) {
                for (ConsumerRecord<String, String> record : poll(consumer)) {
                    System.out.println("read " + record.partition() + " " + record.offset() + " " + record.value());
                    committed += record.value().startsWith("committed") ? 1 : 0;
                }
            }
            consumer.commitSync();
        }
    }

    /** No signature of poll is in both 1.0 and 4.x. */
    @SuppressWarnings("unchecked")
    static ConsumerRecords<String, String> poll(KafkaConsumer<String, String> consumer) throws Exception {
        Object records;
        try {
            records = KafkaConsumer.class.getMethod("poll", Duration.class).invoke(consumer, Duration.ofSeconds(1));
        } catch (NoSuchMethodException old) {
            records = KafkaConsumer.class.getMethod("poll", long.class).invoke(consumer, 1000L);
        }
        return (ConsumerRecords<String, String>) records;
    }

    static KafkaProducer<String, String> producer(String... extra) {
        return new KafkaProducer<>(settings(List.of(extra)), new StringSerializer(), new StringSerializer());
    }

    static Properties settings(List<String> extra) {
        Properties settings = new Properties();
        settings.put("bootstrap.servers", servers);
        extra.forEach(setting -> settings.put(setting.split("=")[0], setting.split("=")[1]));
        return settings;
    }
}
