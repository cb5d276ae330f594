// The tour that test_clients.py describes, with sarama.
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"strings"
	"sync/atomic"

	"github.com/IBM/sarama"
)

const partitions, records = 3, 30

var servers, name = os.Args[1:2], os.Args[2]

func main() {
	administer()
	produce()
	consume()
}

func administer() {
	admin := must(sarama.NewClusterAdmin(servers, sarama.NewConfig()))
	retention := "86400000"
	detail := &sarama.TopicDetail{
		NumPartitions: 1, ReplicationFactor: 1, ConfigEntries: map[string]*string{"retention.ms": &retention},
	}
	check(admin.CreateTopic(name, detail, false))
	check(admin.CreateTopic(name+"-deleted", detail, false))
	check(admin.CreatePartitions(name, partitions, nil, false))
	check(admin.DeleteTopic(name + "-deleted"))
	for topic := range must(admin.ListTopics()) {
		fmt.Println("topic", topic)
	}
	check(admin.Close())
}

func produce() {
	plain := must(sarama.NewSyncProducer(servers, producerConfig()))
	send(plain, "plain")
	check(plain.Close())

	config := producerConfig()
	config.Producer.Idempotent = true
	config.Producer.RequiredAcks = sarama.WaitForAll
	config.Producer.Transaction.ID = name
	config.Net.MaxOpenRequests = 1
	producer := must(sarama.NewSyncProducer(servers, config))
	check(producer.BeginTxn())
	send(producer, "aborted")
	check(producer.AbortTxn())
	check(producer.BeginTxn())
	send(producer, "committed")
	check(producer.CommitTxn())
	check(producer.Close())
}

func producerConfig() *sarama.Config {
	config := sarama.NewConfig()
	config.Producer.Return.Successes = true
	config.Producer.Partitioner = sarama.NewManualPartitioner
	return config
}

func send(producer sarama.SyncProducer, kind string) {
	for index := range int32(records) {
		value := sarama.StringEncoder(fmt.Sprint(kind, "-", index))
		_, _, err := producer.SendMessage(&sarama.ProducerMessage{Topic: name, Partition: index % partitions, Value: value})
		check(err)
	}
}

func consume() {
	config := sarama.NewConfig()
	config.Consumer.IsolationLevel = sarama.ReadCommitted
	config.Consumer.Offsets.Initial = sarama.OffsetOldest
	group := must(sarama.NewConsumerGroup(servers, name, config))
	ctx, finish := context.WithCancel(context.Background())
	check(group.Consume(ctx, []string{name}, &reader{finish: finish}))
	check(group.Close())
}

type reader struct {
	committed atomic.Int32
	finish    func()
}

func (*reader) Setup(sarama.ConsumerGroupSession) error   { return nil }
func (*reader) Cleanup(sarama.ConsumerGroupSession) error { return nil }

func (r *reader) ConsumeClaim(session sarama.ConsumerGroupSession, claim sarama.ConsumerGroupClaim) error {
	for message := range claim.Messages() {
		fmt.Println("read", message.Partition, message.Offset, string(message.Value))
		session.MarkMessage(message, "")
		if strings.HasPrefix(string(message.Value), "committed") && r.committed.Add(1) == records {
			r.finish()
		}
	}
	return nil
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		log.Panic(err)
	}
}
