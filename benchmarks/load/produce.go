package main

import (
	"context"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	// Upper bounds for what the wire format adds to a batch and to a record.
	batchOverhead  = 70
	recordOverhead = 12
	// Enough to keep the client's five requests in flight, with full batches waiting behind them.
	chunksInFlight = 12
	// The fewest records a chunk gives each partition.
	minRun = 4
)

// chunk is a reusable run of records for every partition. Waiting for a whole chunk costs far less than the
// client's own limit on buffered records, which wakes the producer once per record.
type chunk struct {
	records []kgo.Record
	waiting int // The client calls promises one at a time.
	promise func(*kgo.Record, error)
}

func newChunks(records int, fail context.CancelCauseFunc) chan *chunk {
	free := make(chan *chunk, chunksInFlight)
	for range chunksInFlight {
		c := &chunk{records: make([]kgo.Record, records)}
		c.promise = func(_ *kgo.Record, err error) {
			if err != nil {
				fail(err)
			}
			if c.waiting--; c.waiting == 0 {
				free <- c
			}
		}
		free <- c
	}
	return free
}

// send gives each partition the records for `run` offsets from `first`.
func (c *chunk) send(client *kgo.Client, values corpus, partitions, first, run int) {
	c.waiting = partitions * run
	for partition := range int32(partitions) {
		for i := range run {
			record := &c.records[int(partition)*run+i]
			*record = kgo.Record{Partition: partition, Value: values.value(partition, int64(first+i))}
			client.Produce(context.Background(), record, c.promise)
		}
	}
}

type batchCounter struct{ atomic.Int64 }

func (b *batchCounter) OnProduceBatchWritten(kgo.BrokerMetadata, string, int32, kgo.ProduceBatchMetrics) {
	b.Add(1)
}

// connectProducer returns a client with its producer id in hand, once the topic is known to be empty.
func connectProducer(ctx context.Context, o options, extra ...kgo.Opt) (*kgo.Client, error) {
	client, err := connect(ctx, o, extra...)
	if err != nil {
		return nil, err
	}
	if err = expectEndOffsets(ctx, client, o, 0); err == nil {
		_, _, err = client.ProducerID(ctx)
	}
	if err != nil {
		client.Close()
		return nil, err
	}
	return client, nil
}

func produce(ctx context.Context, o options) (*result, error) {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	batchBytes := o.batchBytes
	if batchBytes == 0 {
		batchBytes = batchOverhead + recordOverhead + o.valueBytes
	}
	run := max(minRun, batchBytes/(o.valueBytes+recordOverhead))
	codec := kgo.NoCompression()
	if o.lz4 {
		codec = kgo.Lz4Compression()
	}
	var batches batchCounter
	client, err := connectProducer(ctx, o,
		kgo.ProducerBatchMaxBytes(int32(batchBytes)),
		kgo.ProducerBatchCompression(codec),
		kgo.ProducerLinger(o.linger),
		kgo.MaxBufferedRecords((chunksInFlight+1)*o.partitions*run),
		kgo.WithHooks(&batches),
	)
	if err != nil {
		return nil, err
	}
	defer client.Close()
	values := newCorpus(o.valueBytes)
	free := newChunks(o.partitions*run, fail)
	touchHeap()

	watch := startStopwatch(o.brokerPID)
	sent, wanted := 0, o.records/o.partitions
	for sent < wanted && (sent == 0 || watch.elapsed() < o.stopAfter) {
		select {
		case c := <-free:
			count := min(run, wanted-sent)
			c.send(client, values, o.partitions, sent, count)
			sent += count
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
	if err := client.Flush(ctx); err != nil || ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	measured, err := watch.stop(sent * o.partitions)
	if err != nil {
		return nil, err
	}
	err = expectEndOffsets(ctx, client, o, int64(sent))
	measured.Batches = batches.Load()
	return measured, err
}
