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

func newChunks(count, records int, fail context.CancelCauseFunc) chan *chunk {
	free := make(chan *chunk, count)
	for range count {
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

// writer fills some partitions, all to the same offset.
type writer struct {
	client     *kgo.Client
	values     corpus
	partitions []int32
	run        int // The records that a chunk gives each partition.
	chunks     int
}

// fill writes the offsets from `from` up to `to`, or fewer if it is late, and returns the offset that it has reached.
func (w writer) fill(ctx context.Context, from, to int, isLate func() bool) (int, error) {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	free := newChunks(w.chunks, len(w.partitions)*w.run, fail)
	next := from
	for next < to && (next == from || !isLate()) {
		select {
		case c := <-free:
			count := min(w.run, to-next)
			w.send(c, next, count)
			next += count
		case <-ctx.Done():
			return 0, context.Cause(ctx)
		}
	}
	if err := w.client.Flush(ctx); err != nil || ctx.Err() != nil {
		return 0, context.Cause(ctx)
	}
	return next, nil
}

// send gives each partition the records for `count` offsets from `first`.
func (w writer) send(c *chunk, first, count int) {
	c.waiting = len(w.partitions) * count
	for at, partition := range w.partitions {
		for i := range count {
			record := &c.records[at*count+i]
			*record = kgo.Record{Partition: partition, Value: w.values.value(partition, int64(first+i))}
			w.client.Produce(context.Background(), record, c.promise)
		}
	}
}

func (o options) maxBatchBytes() int {
	if o.batchBytes == 0 {
		return batchOverhead + recordOverhead + o.valueBytes
	}
	return o.batchBytes
}

// run is how many records fill a batch.
func (o options) run() int {
	return max(minRun, o.maxBatchBytes()/(o.valueBytes+recordOverhead))
}

// batching sets up a producer that writes to so many partitions.
func batching(o options, partitions int) []kgo.Opt {
	codec := kgo.NoCompression()
	if o.lz4 {
		codec = kgo.Lz4Compression()
	}
	return []kgo.Opt{
		kgo.ProducerBatchMaxBytes(int32(o.maxBatchBytes())),
		kgo.ProducerBatchCompression(codec),
		kgo.ProducerLinger(o.linger),
		kgo.MaxBufferedRecords((chunksInFlight + 1) * partitions * o.run()),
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
	if err = expectEndOffsets(ctx, client, o, allAt(0)); err == nil {
		_, _, err = client.ProducerID(ctx)
	}
	if err != nil {
		client.Close()
		return nil, err
	}
	return client, nil
}

func produce(ctx context.Context, o options) (*result, error) {
	var batches batchCounter
	client, err := connectProducer(ctx, o, append(batching(o, o.partitions), kgo.WithHooks(&batches))...)
	if err != nil {
		return nil, err
	}
	defer client.Close()
	writes := writer{client, newCorpus(o.valueBytes), o.allPartitions(), o.run(), chunksInFlight}
	touchHeap()

	watch := startStopwatch(o.brokerPID)
	sent, err := writes.fill(ctx, 0, o.records/o.partitions, func() bool { return watch.elapsed() >= o.stopAfter })
	if err != nil {
		return nil, err
	}
	measured, err := watch.stop(sent * o.partitions)
	if err != nil {
		return nil, err
	}
	measured.Batches = batches.Load()
	return measured, expectEndOffsets(ctx, client, o, allAt(int64(sent)))
}
