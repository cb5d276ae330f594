package main

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func createTopic(ctx context.Context, o options) (*result, error) {
	topic := kmsg.NewCreateTopicsRequestTopic()
	topic.Topic, topic.NumPartitions, topic.ReplicationFactor = o.topic, int32(o.partitions), 1
	for _, setting := range o.configs {
		name, value, found := strings.Cut(setting, "=")
		if !found {
			return nil, fmt.Errorf("-config %q is not key=value", setting)
		}
		topic.Configs = append(topic.Configs, kmsg.CreateTopicsRequestTopicConfig{Name: name, Value: &value})
	}
	client, err := connect(ctx, o)
	if err != nil {
		return nil, err
	}
	defer client.Close()

	request := kmsg.NewPtrCreateTopicsRequest()
	request.Topics = append(request.Topics, topic)
	response, err := request.RequestWith(ctx, client)
	if err != nil {
		return nil, err
	}
	if err := kerr.ErrorForCode(response.Topics[0].ErrorCode); err != nil {
		return nil, err
	}
	// Kafka answers before the partitions have a leader.
	for {
		err := expectEndOffsets(ctx, client, o, allAt(0))
		if !kerr.IsRetriable(err) {
			return nil, err
		}
		time.Sleep(20 * time.Millisecond)
	}
}

func deleteTopic(ctx context.Context, o options) (*result, error) {
	client, err := connect(ctx, o)
	if err != nil {
		return nil, err
	}
	defer client.Close()

	request := kmsg.NewPtrDeleteTopicsRequest()
	request.TopicNames = []string{o.topic}
	request.Topics = []kmsg.DeleteTopicsRequestTopic{{Topic: &o.topic}}
	response, err := request.RequestWith(ctx, client)
	if err != nil {
		return nil, err
	}
	return nil, kerr.ErrorForCode(response.Topics[0].ErrorCode)
}

// partitionRange gives `count` partitions from `first`, `step` apart.
func partitionRange(first, count, step int) []int32 {
	partitions := make([]int32, count)
	for i := range partitions {
		partitions[i] = int32(first + i*step)
	}
	return partitions
}

func (o options) allPartitions() []int32 {
	return partitionRange(0, o.partitions, 1)
}

func allAt(offset int64) func(int32) int64 {
	return func(int32) int64 { return offset }
}

// expectEndOffsets fails unless each partition ends at the offset that `endOf` gives for it.
func expectEndOffsets(ctx context.Context, client *kgo.Client, o options, endOf func(int32) int64) error {
	const latest = -1
	topic := kmsg.NewListOffsetsRequestTopic()
	topic.Topic = o.topic
	for index := range int32(o.partitions) {
		partition := kmsg.NewListOffsetsRequestTopicPartition()
		partition.Partition, partition.Timestamp = index, latest
		topic.Partitions = append(topic.Partitions, partition)
	}
	request := kmsg.NewPtrListOffsetsRequest()
	request.Topics = append(request.Topics, topic)
	// Asking the broker itself keeps the client's cached metadata, and its back-off, out of the way.
	response, err := request.RequestWith(ctx, client.SeedBrokers()[0])
	if err != nil {
		return err
	}
	for _, partition := range response.Topics[0].Partitions {
		if err := kerr.ErrorForCode(partition.ErrorCode); err != nil {
			return fmt.Errorf("partition %d of %q: %w", partition.Partition, o.topic, err)
		}
		if end := endOf(partition.Partition); partition.Offset != end {
			return fmt.Errorf("partition %d of %q ends at offset %d, not %d",
				partition.Partition, o.topic, partition.Offset, end)
		}
	}
	return nil
}
