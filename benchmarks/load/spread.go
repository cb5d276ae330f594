package main

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	recordsPerWrite = 10
	topicsPerCall   = 500
	metadataCalls   = 5
)

// spread is -size partitions: half of them in one topic, and the rest in a topic each.
type spread struct {
	options
	topics  map[string]int32
	written int64 // To each partition.
}

func newSpread(o options) *spread {
	topics := map[string]int32{"wide": int32(o.size - o.size/2)}
	for i := range o.size / 2 {
		topics[fmt.Sprint("narrow-", i)] = 1
	}
	return &spread{options: o, topics: topics}
}

func valueAt(topic string, partition int32, offset int64) string {
	return fmt.Sprintf("%-100s", fmt.Sprint(topic, "/", partition, "/", offset))
}

func (s *spread) withClient(ctx context.Context, work func(*kgo.Client) error, extra ...kgo.Opt) error {
	client, err := connect(ctx, s.options, extra...)
	if err != nil {
		return err
	}
	defer client.Close()
	return work(client)
}

func (s *spread) create(ctx context.Context) error {
	return s.withClient(ctx, func(client *kgo.Client) error {
		for names := range slices.Chunk(slices.Sorted(maps.Keys(s.topics)), topicsPerCall) {
			request := kmsg.NewPtrCreateTopicsRequest()
			request.TimeoutMillis = int32(s.timeout.Milliseconds())
			for _, name := range names {
				topic := kmsg.CreateTopicsRequestTopic{Topic: name, NumPartitions: s.topics[name], ReplicationFactor: 1}
				request.Topics = append(request.Topics, topic)
			}
			response, err := request.RequestWith(ctx, client)
			if err != nil {
				return err
			}
			for _, topic := range response.Topics {
				if err := kerr.ErrorForCode(topic.ErrorCode); err != nil {
					return fmt.Errorf("%q: %w", topic.Topic, err)
				}
			}
		}
		return nil
	})
}

func (s *spread) write(ctx context.Context) error {
	var records []*kgo.Record
	for topic, partitions := range s.topics {
		for partition := range partitions {
			for i := range int64(recordsPerWrite) {
				value := []byte(valueAt(topic, partition, s.written+i))
				records = append(records, &kgo.Record{Topic: topic, Partition: partition, Value: value})
			}
		}
	}
	s.written += recordsPerWrite
	return s.withClient(ctx, func(client *kgo.Client) error {
		return client.ProduceSync(ctx, records...).FirstErr()
	}, kgo.MaxBufferedRecords(len(records)))
}

// read fails unless every partition gives all that was written to it, in order.
func (s *spread) read(ctx context.Context) error {
	next := make(map[string][]int64)
	for topic, partitions := range s.topics {
		next[topic] = make([]int64, partitions)
	}
	return s.withClient(ctx, func(client *kgo.Client) error {
		for missing := int64(s.size) * s.written; missing > 0; {
			fetches := client.PollFetches(ctx)
			if err := fetches.Err(); err != nil {
				return fmt.Errorf("with %d records missing: %w", missing, err)
			}
			for r := range fetches.RecordsAll() {
				due := next[r.Topic][r.Partition]
				if due == s.written || r.Offset != due || string(r.Value) != valueAt(r.Topic, r.Partition, due) {
					return fmt.Errorf("%s/%d gave %q at offset %d, with %d due", r.Topic, r.Partition, r.Value, r.Offset, due)
				}
				next[r.Topic][r.Partition]++
				missing--
			}
		}
		return nil
	}, kgo.ConsumeTopics(slices.Collect(maps.Keys(s.topics))...), kgo.ConsumeResetOffset(kgo.NewOffset().AtStart()))
}

func (s *spread) describe(ctx context.Context) error {
	return s.withClient(ctx, func(client *kgo.Client) error {
		return forEach(ctx, metadataCalls, 1, func(int) error { return expectLedPartitions(ctx, client, s.size) })
	})
}

func (s *spread) delete(ctx context.Context) error {
	return s.withClient(ctx, func(client *kgo.Client) error {
		for names := range slices.Chunk(slices.Sorted(maps.Keys(s.topics)), topicsPerCall) {
			request := kmsg.NewPtrDeleteTopicsRequest()
			request.TimeoutMillis = int32(s.timeout.Milliseconds())
			for _, name := range names {
				request.Topics = append(request.Topics, kmsg.DeleteTopicsRequestTopic{Topic: &name})
			}
			if _, err := request.RequestWith(ctx, client); err != nil {
				return err
			}
		}
		return expectLedPartitions(ctx, client, 0)
	})
}

// expectLedPartitions asks for all topics, and counts the partitions that have a leader, internal ones aside.
func expectLedPartitions(ctx context.Context, client *kgo.Client, want int) error {
	response, err := kmsg.NewPtrMetadataRequest().RequestWith(ctx, client.SeedBrokers()[0])
	if err != nil {
		return err
	}
	found := 0
	for _, topic := range response.Topics {
		for _, partition := range topic.Partitions {
			if !topic.IsInternal && partition.ErrorCode == 0 {
				found++
			}
		}
	}
	if found != want {
		return fmt.Errorf("%d partitions have a leader, not %d", found, want)
	}
	return nil
}
