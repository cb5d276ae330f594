package main

import (
	"context"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	producesPerLine = 4
	// Where a batch's length and its checksum end. Each covers all that follows it.
	batchLengthEnd, batchChecksumEnd = 12, 21
)

// connections are -size sockets that all write to partition 0 of the topic, and all wait at its end.
type connections struct {
	options
	lines  []*line
	stored []string // By offset, as the replies told.
}

func (c *connections) connect(ctx context.Context) error {
	c.lines = make([]*line, c.size)
	return forEach(ctx, c.size, atOnce, func(i int) (err error) {
		c.lines[i], _, err = dialTopic(ctx, c.options)
		return err
	})
}

// produce sends from every connection, and then reads all of it back.
func (c *connections) produce(ctx context.Context) error {
	c.stored = make([]string, c.size*producesPerLine)
	err := forEach(ctx, len(c.stored), atOnce, func(i int) error {
		value := valueAt(c.topic, 0, int64(i))
		offset, err := c.append(c.lines[i%c.size], value)
		if err == nil {
			c.stored[offset] = value
		}
		return err
	})
	if err != nil {
		return err
	}
	client, err := connect(ctx, c.options, kgo.ConsumeTopics(c.topic))
	if err != nil {
		return err
	}
	defer client.Close()
	for due := 0; due < len(c.stored); {
		fetches := client.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			return err
		}
		for record := range fetches.RecordsAll() {
			if record.Offset != int64(due) || string(record.Value) != c.stored[due] {
				return fmt.Errorf("offset %d holds %q, with %d due", record.Offset, record.Value, due)
			}
			due++
		}
	}
	return nil
}

func (c *connections) holdFetches(ctx context.Context) error {
	return forEach(ctx, c.size, 1, func(i int) error {
		// The reply to this one keeps the pace, since a fetch that waits has none.
		if _, err := call[*kmsg.ApiVersionsResponse](c.lines[i], 2, kmsg.NewPtrApiVersionsRequest()); err != nil {
			return err
		}
		return c.lines[i].send(c.fetchAtEnd())
	})
}

// wakeFetches writes one record, which every waiting fetch must return.
func (c *connections) wakeFetches(ctx context.Context) error {
	const value = "for everyone"
	waker, _, err := dialTopic(ctx, c.options)
	if err != nil {
		return err
	}
	defer waker.Close()
	if _, err := c.append(waker, value); err != nil {
		return err
	}
	return forEach(ctx, c.size, atOnce, func(i int) error {
		response, err := receive[*kmsg.FetchResponse](c.lines[i], c.fetchAtEnd())
		if err != nil {
			return err
		}
		got, _ := kgo.ProcessFetchPartition(kgo.ProcessFetchPartitionOpts{}, &response.Topics[0].Partitions[0], nil, nil)
		if len(got.Records) != 1 || got.Records[0].Offset != int64(len(c.stored)) || string(got.Records[0].Value) != value {
			return fmt.Errorf("the fetch gave %+v", got)
		}
		return nil
	})
}

func (c *connections) fetchAtEnd() *kmsg.FetchRequest {
	partition := kmsg.NewFetchRequestTopicPartition()
	partition.FetchOffset, partition.PartitionMaxBytes = int64(len(c.stored)), 1<<20
	request := kmsg.NewPtrFetchRequest()
	request.Version, request.MinBytes, request.MaxWaitMillis = 12, 1, int32(c.timeout.Milliseconds())
	request.Topics = []kmsg.FetchRequestTopic{{Topic: c.topic, Partitions: []kmsg.FetchRequestTopicPartition{partition}}}
	return request
}

func (c *connections) append(l *line, value string) (int64, error) {
	partitions := []kmsg.ProduceRequestTopicPartition{{Records: batchOf(value)}}
	request := &kmsg.ProduceRequest{
		Acks: -1, TimeoutMillis: 30_000, Topics: []kmsg.ProduceRequestTopic{{Topic: c.topic, Partitions: partitions}},
	}
	response, err := call[*kmsg.ProduceResponse](l, 9, request)
	if err != nil {
		return 0, err
	}
	result := response.Topics[0].Partitions[0]
	return result.BaseOffset, kerr.ErrorForCode(result.ErrorCode)
}

func batchOf(value string) []byte {
	record := kmsg.Record{Value: []byte(value)}
	record.Length = int32(len(record.AppendTo(nil)) - 1) // Less the one byte of a length of 0.
	now := time.Now().UnixMilli()
	batch := (&kmsg.RecordBatch{
		Magic: 2, FirstTimestamp: now, MaxTimestamp: now, ProducerID: -1, ProducerEpoch: -1, FirstSequence: -1,
		NumRecords: 1, Records: record.AppendTo(nil),
	}).AppendTo(nil)
	binary.BigEndian.PutUint32(batch[batchLengthEnd-4:], uint32(len(batch)-batchLengthEnd))
	checksum := crc32.Checksum(batch[batchChecksumEnd:], crc32.MakeTable(crc32.Castagnoli))
	binary.BigEndian.PutUint32(batch[batchChecksumEnd-4:], checksum)
	return batch
}
