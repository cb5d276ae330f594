package main

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// inTurn times a client for each partition, which starts an operation as soon as its last one is answered.
// Each client's first operation, which finds its coordinator, is not timed. It returns how many each has made in all.
func inTurn(ctx context.Context, o options, operate func(ctx context.Context, client int, turn int64) error) (
	*result, []int64, error,
) {
	err := together(ctx, o.partitions, func(ctx context.Context, i int) error { return operate(ctx, i, 0) })
	if err != nil {
		return nil, nil, err
	}
	turns := make([]int64, o.partitions)
	var begun atomic.Int64
	touchHeap()
	watch := startStopwatch(o.brokerPID)
	err = together(ctx, o.partitions, func(ctx context.Context, i int) error {
		for turns[i] = 1; (turns[i] == 1 || watch.elapsed() < o.stopAfter) && begun.Add(1) <= int64(o.records); turns[i]++ {
			if err := operate(ctx, i, turns[i]); err != nil {
				return err
			}
		}
		return nil
	})
	measured, watchErr := watch.stop(min(int(begun.Load()), o.records))
	return measured, turns, errors.Join(err, watchErr)
}

// clientName is the group or transactional id of a partition's client.
func clientName(o options, partition int) string {
	return fmt.Sprintf("%s-%d", o.topic, partition)
}

// commitOffsets makes each client the one member of a group, which commits one partition's offset again and again.
func commitOffsets(ctx context.Context, o options) (*result, error) {
	clients := make([]*kgo.Client, o.partitions)
	defer closeAll(clients)
	err := together(ctx, o.partitions, func(ctx context.Context, i int) (err error) {
		clients[i], err = joinGroup(ctx, o, clientName(o, i))
		return err
	})
	if err != nil {
		return nil, err
	}
	measured, turns, err := inTurn(ctx, o, func(ctx context.Context, i int, turn int64) (failure error) {
		offsets := map[string]map[int32]kgo.EpochOffset{o.topic: {int32(i): {Epoch: -1, Offset: turn + 1}}}
		clients[i].CommitOffsetsSync(ctx, offsets,
			func(_ *kgo.Client, _ *kmsg.OffsetCommitRequest, response *kmsg.OffsetCommitResponse, err error) {
				if failure = err; err == nil {
					failure = kerr.ErrorForCode(response.Topics[0].Partitions[0].ErrorCode)
				}
			})
		return failure
	})
	if err != nil {
		return nil, err
	}
	return measured, together(ctx, o.partitions, func(ctx context.Context, i int) error {
		return expectCommitted(ctx, clients[i], o, i, turns[i])
	})
}

// joinGroup returns a member that has its assignment, and fetches nothing.
func joinGroup(ctx context.Context, o options, group string) (*kgo.Client, error) {
	assigned := make(chan struct{}, 1)
	client, err := connect(ctx, o, kgo.ConsumerGroup(group), kgo.ConsumeTopics(o.topic), kgo.DisableAutoCommit(),
		kgo.OnPartitionsAssigned(func(_ context.Context, client *kgo.Client, _ map[string][]int32) {
			client.PauseFetchTopics(o.topic)
			select {
			case assigned <- struct{}{}:
			default:
			}
		}))
	if err != nil {
		return nil, err
	}
	select {
	case <-assigned:
		return client, nil
	case <-ctx.Done():
		client.Close()
		return nil, fmt.Errorf("group %q was assigned nothing: %w", group, context.Cause(ctx))
	}
}

func expectCommitted(ctx context.Context, client *kgo.Client, o options, partition int, offset int64) error {
	request := kmsg.NewPtrOffsetFetchRequest()
	request.Group = clientName(o, partition)
	request.Topics = []kmsg.OffsetFetchRequestTopic{{Topic: o.topic, Partitions: []int32{int32(partition)}}}
	response, err := request.RequestWith(ctx, client)
	if err == nil {
		err = kerr.ErrorForCode(response.ErrorCode)
	}
	if err != nil {
		return err
	}
	if found := response.Topics[0].Partitions[0].Offset; found != offset {
		return fmt.Errorf("group %q has committed offset %d, not %d", request.Group, found, offset)
	}
	return nil
}

// A transaction's record is followed by its marker.
const offsetsPerTransaction = 2

// transact has each client commit one-record transactions on its own partition, and then reads them all as committed.
func transact(ctx context.Context, o options) (*result, error) {
	clients := make([]*kgo.Client, o.partitions)
	defer closeAll(clients)
	err := together(ctx, o.partitions, func(ctx context.Context, i int) (err error) {
		// Kafka answers a commit before it has written the markers, so the next transaction may have to ask again.
		clients[i], err = connect(ctx, o, kgo.TransactionalID(clientName(o, i)), kgo.ProducerLinger(0),
			kgo.ConcurrentTransactionsBackoff(time.Millisecond))
		return err
	})
	if err != nil {
		return nil, err
	}
	values := newCorpus(o.valueBytes)
	measured, turns, err := inTurn(ctx, o, func(ctx context.Context, i int, turn int64) error {
		if err := clients[i].BeginTransaction(); err != nil {
			return err
		}
		record := &kgo.Record{Partition: int32(i), Value: values.value(int32(i), offsetsPerTransaction*turn)}
		if err := clients[i].ProduceSync(ctx, record).FirstErr(); err != nil {
			return err
		}
		return clients[i].EndTransaction(ctx, kgo.TryCommit)
	})
	if err != nil {
		return nil, err
	}
	consumer, err := connect(ctx, o, fromStart(o, o.allPartitions()), kgo.FetchIsolationLevel(kgo.ReadCommitted()))
	if err != nil {
		return nil, err
	}
	defer consumer.Close()
	records := newReader(consumer, o, values)
	records.stride = offsetsPerTransaction
	if err := records.readUntil(ctx, o.partitions+measured.Records); err != nil {
		return nil, err
	}
	end := func(partition int32) int64 { return offsetsPerTransaction * turns[partition] }
	return measured, expectEndOffsets(ctx, consumer, o, end)
}
