package main

import (
	"context"
	"fmt"

	"github.com/twmb/franz-go/pkg/kgo"
)

// fromStart assigns the partitions from offset 0, with no group.
func fromStart(o options, partitions []int32) kgo.Opt {
	offsets := make(map[int32]kgo.Offset)
	for _, partition := range partitions {
		offsets[partition] = kgo.NewOffset().At(0)
	}
	return kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{o.topic: offsets})
}

// reader checks that each partition gives exactly the produced records, in order.
type reader struct {
	client *kgo.Client
	values corpus
	next   []int64
	stride int64 // From one record's offset to the next one's.
	count  int
}

func newReader(client *kgo.Client, o options, values corpus) *reader {
	return &reader{client: client, values: values, next: make([]int64, o.partitions), stride: 1}
}

func (r *reader) readUntil(ctx context.Context, count int) error {
	for r.count < count {
		fetches := r.client.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			return fmt.Errorf("after %d of %d records: %w", r.count, count, err)
		}
		for record := range fetches.RecordsAll() {
			if err := r.values.check(record, r.next[record.Partition]); err != nil {
				return err
			}
			r.next[record.Partition] += r.stride
			r.count++
		}
	}
	return nil
}

func consume(ctx context.Context, o options) (*result, error) {
	admin, err := connect(ctx, o)
	if err != nil {
		return nil, err
	}
	defer admin.Close()
	if err := expectEndOffsets(ctx, admin, o, allAt(int64(o.records/o.partitions))); err != nil {
		return nil, err
	}
	values := newCorpus(o.valueBytes)
	touchHeap()

	// A consumer fetches from the moment it exists, so the clock starts first.
	watch := startStopwatch(o.brokerPID)
	client, err := connect(ctx, o, fromStart(o, o.allPartitions()))
	if err != nil {
		return nil, err
	}
	defer client.Close()
	records := newReader(client, o, values)
	if err := records.readUntil(ctx, o.records); err != nil {
		return nil, err
	}
	return watch.stop(records.count)
}
