package main

import (
	"context"
	"fmt"
	"sync"

	"github.com/twmb/franz-go/pkg/kgo"
)

// Each of many producers needs few chunks to keep the broker busy.
const crowdChunksInFlight = 2

// together runs `work` for each number below `count` at once, and returns the first error.
func together(ctx context.Context, count int, work func(context.Context, int) error) error {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	var running sync.WaitGroup
	for i := range count {
		running.Go(func() {
			if err := work(ctx, i); err != nil {
				fail(err)
			}
		})
	}
	running.Wait()
	return context.Cause(ctx)
}

// closeAll closes those of the clients that were made.
func closeAll(clients []*kgo.Client) {
	for _, client := range clients {
		if client != nil {
			client.Close()
		}
	}
}

// crowd gives each producer a block of partitions, and each consumer partitions from as many blocks as it can.
// The clock runs until the last record has been received.
func crowd(ctx context.Context, o options) (*result, error) {
	if o.clients < 1 || o.partitions%o.clients != 0 {
		return nil, fmt.Errorf("-clients must be a positive divisor of the %d partitions", o.partitions)
	}
	share, each := o.partitions/o.clients, o.records/o.partitions
	values := newCorpus(o.valueBytes)
	clients := make([]*kgo.Client, 2*o.clients)
	defer closeAll(clients)
	producers, consumers := clients[:o.clients], clients[o.clients:]
	readers := make([]*reader, o.clients)
	err := together(ctx, o.clients, func(ctx context.Context, i int) (err error) {
		if producers[i], err = connect(ctx, o, batching(o, share)...); err != nil {
			return err
		}
		consumers[i], err = connect(ctx, o, fromStart(o, partitionRange(i, share, o.clients)))
		readers[i] = newReader(consumers[i], o, values)
		return err
	})
	if err != nil {
		return nil, err
	}
	if err := expectEndOffsets(ctx, producers[0], o, allAt(0)); err != nil {
		return nil, err
	}
	exchange := func(from, to int) error {
		return together(ctx, len(clients), func(ctx context.Context, i int) error {
			if i >= o.clients {
				return readers[i-o.clients].readUntil(ctx, share*to)
			}
			writes := writer{producers[i], values, partitionRange(i*share, share, 1), o.run(), crowdChunksInFlight}
			_, err := writes.fill(ctx, from, to, func() bool { return false })
			return err
		})
	}

	// The first record of each partition opens connections and files, and is not counted.
	if err := exchange(0, 1); err != nil {
		return nil, err
	}
	touchHeap()
	watch := startStopwatch(o.brokerPID)
	if err := exchange(1, 1+each); err != nil {
		return nil, err
	}
	measured, err := watch.stop(o.records)
	if err != nil {
		return nil, err
	}
	return measured, expectEndOffsets(ctx, producers[0], o, allAt(int64(1+each)))
}
