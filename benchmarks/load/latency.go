package main

import (
	"context"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// measureLatency sends to each partition in turn, while a second client waits in a fetch.
func measureLatency(ctx context.Context, o options) (*result, error) {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	producer, err := connectProducer(ctx, o, kgo.ProducerLinger(0))
	if err != nil {
		return nil, err
	}
	defer producer.Close()
	consumer, err := connect(ctx, o, fromStart(o, o.allPartitions()))
	if err != nil {
		return nil, err
	}
	defer consumer.Close()
	values := newCorpus(o.valueBytes)
	records := newReader(consumer, o, values)

	var latencies []time.Duration
	acknowledged := make(chan struct{}, 1)
	promise := func(_ *kgo.Record, err error) {
		if err != nil {
			fail(err)
		}
		acknowledged <- struct{}{}
	}
	sendToEachPartition := func(offset int64) error {
		for partition := range int32(o.partitions) {
			sent := time.Now()
			producer.Produce(ctx, &kgo.Record{Partition: partition, Value: values.value(partition, offset)}, promise)
			if err := records.readUntil(ctx, records.count+1); err != nil {
				fail(err)
			}
			latencies = append(latencies, time.Since(sent))
			select {
			case <-acknowledged:
			case <-ctx.Done():
			}
			if ctx.Err() != nil {
				return context.Cause(ctx)
			}
		}
		return nil
	}

	// The first pass opens connections and files, and is not counted.
	if err := sendToEachPartition(0); err != nil {
		return nil, err
	}
	latencies = make([]time.Duration, 0, o.records)
	touchHeap()
	watch := startStopwatch(o.brokerPID)
	end := int64(1)
	for ; len(latencies) < o.records && (end == 1 || watch.elapsed() < o.stopAfter); end++ {
		if err := sendToEachPartition(end); err != nil {
			return nil, err
		}
	}
	measured, err := watch.stop(len(latencies))
	if err != nil {
		return nil, err
	}
	slices.Sort(latencies)
	measured.P50Seconds = percentile(latencies, 50).Seconds()
	measured.P99Seconds = percentile(latencies, 99).Seconds()
	return measured, expectEndOffsets(ctx, producer, o, allAt(end))
}

// percentile is the nearest-rank percentile of sorted samples.
func percentile(sorted []time.Duration, percent int) time.Duration {
	return sorted[(len(sorted)*percent+99)/100-1]
}
