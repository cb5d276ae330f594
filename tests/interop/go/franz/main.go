// The tour that test_clients.py describes, with franz-go.
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"strings"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

const partitions, records = 3, 30

var servers, name = os.Args[1], os.Args[2]
var ctx = context.Background()

func main() {
	administer()
	produce()
	consume()
}

func administer() {
	admin := kadm.NewClient(connect())
	defer admin.Close()
	settings := map[string]*string{"retention.ms": kadm.StringPtr("86400000")}
	check(must(admin.CreateTopics(ctx, 1, 1, settings, name, name+"-deleted")).Error())
	check(must(admin.UpdatePartitions(ctx, partitions, name)).Error())
	check(must(admin.DeleteTopics(ctx, name+"-deleted")).Error())
	for topic := range must(admin.ListTopics(ctx)) {
		fmt.Println("topic", topic)
	}
}

func produce() {
	manual := kgo.RecordPartitioner(kgo.ManualPartitioner())
	plain := connect(manual)
	defer plain.Close()
	send(plain, "plain")

	producer := connect(manual, kgo.TransactionalID(name))
	defer producer.Close()
	check(producer.BeginTransaction())
	send(producer, "aborted")
	check(producer.EndTransaction(ctx, kgo.TryAbort))
	check(producer.BeginTransaction())
	send(producer, "committed")
	check(producer.EndTransaction(ctx, kgo.TryCommit))
}

func send(producer *kgo.Client, kind string) {
	for index := range int32(records) {
		record := &kgo.Record{Topic: name, Partition: index % partitions, Value: fmt.Append(nil, kind, "-", index)}
		check(producer.ProduceSync(ctx, record).FirstErr())
	}
}

func consume() {
	consumer := connect(kgo.ConsumerGroup(name), kgo.ConsumeTopics(name), kgo.FetchIsolationLevel(kgo.ReadCommitted()))
	defer consumer.Close()
	for committed := 0; committed < records; {
		fetches := consumer.PollFetches(ctx)
		check(fetches.Err())
		for _, record := range fetches.Records() {
			fmt.Println("read", record.Partition, record.Offset, string(record.Value))
			if strings.HasPrefix(string(record.Value), "committed") {
				committed++
			}
		}
	}
	check(consumer.CommitUncommittedOffsets(ctx))
}

func connect(options ...kgo.Opt) *kgo.Client {
	return must(kgo.NewClient(append(options, kgo.SeedBrokers(servers))...))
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
