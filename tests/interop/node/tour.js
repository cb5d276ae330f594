// The tour that test_clients.py describes, with KafkaJS.
const { Kafka } = require("kafkajs");

const PARTITIONS = 3;
const RECORDS = 30;
const [servers, name] = process.argv.slice(2);
const kafka = new Kafka({ brokers: [servers] });

async function administer() {
  const admin = kafka.admin();
  await admin.connect();
  const configEntries = [{ name: "retention.ms", value: "86400000" }];
  await admin.createTopics({ topics: [{ topic: name, configEntries }, { topic: `${name}-deleted` }] });
  await admin.createPartitions({ topicPartitions: [{ topic: name, count: PARTITIONS }] });
  await admin.deleteTopics({ topics: [`${name}-deleted`] });
  for (const topic of await admin.listTopics()) console.log("topic", topic);
  await admin.disconnect();
}

function send(sender, kind) {
  const messages = Array.from({ length: RECORDS }, (_, n) => ({ partition: n % PARTITIONS, value: `${kind}-${n}` }));
  return sender.send({ topic: name, messages });
}

async function produce() {
  const plain = kafka.producer();
  await plain.connect();
  await send(plain, "plain");
  await plain.disconnect();

  const producer = kafka.producer({ transactionalId: name, idempotent: true, maxInFlightRequests: 1 });
  await producer.connect();
  const aborted = await producer.transaction();
  await send(aborted, "aborted");
  await aborted.abort();
  const committed = await producer.transaction();
  await send(committed, "committed");
  await committed.commit();
  await producer.disconnect();
}

async function consume() {
  const consumer = kafka.consumer({ groupId: name, maxWaitTimeInMs: 500 });
  await consumer.connect();
  await consumer.subscribe({ topics: [name], fromBeginning: true });
  let committed = 0;
  await new Promise((finish, fail) => {
    const eachMessage = async ({ partition, message }) => {
      console.log(`read ${partition} ${message.offset} ${message.value}`);
      if (message.value.toString().startsWith("committed") && ++committed === RECORDS) finish();
    };
    consumer.run({ eachMessage }).catch(fail);
  });
  await consumer.disconnect();
}

administer().then(produce).then(consume);
