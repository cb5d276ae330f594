package main

import (
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const sessionMillis = 45_000

// member is the only one of its group, and holds partition 0 of the topic.
type member struct {
	*line
	group, id string
	epoch     int32
	classic   bool
	topic     string
	topicID   [16]byte
}

// begin sends the request that joins. A classic group answers it only after its initial delay, so `finish` reads that.
func (m *member) begin() error {
	if !m.classic {
		m.id = "member-of-" + m.group
		request := m.consumerHeartbeat()
		request.RebalanceTimeoutMillis, request.SubscribedTopicNames = sessionMillis, []string{m.topic}
		request.Topics = []kmsg.ConsumerGroupHeartbeatRequestTopic{}
		response, err := call[*kmsg.ConsumerGroupHeartbeatResponse](m.line, 1, request)
		if err != nil {
			return err
		}
		if m.epoch = response.MemberEpoch; response.Assignment == nil || len(response.Assignment.Topics) != 1 {
			return fmt.Errorf("%s was given no partition: %+v", m.group, response)
		}
		return nil
	}
	response, err := call[*kmsg.JoinGroupResponse](m.line, 9, m.joinRequest())
	if err != nil {
		return err
	}
	if err := kerr.ErrorForCode(response.ErrorCode); !errors.Is(err, kerr.MemberIDRequired) {
		return fmt.Errorf("%s was given no member id: %v", m.group, err)
	}
	m.id = response.MemberID
	return m.send(m.joinRequest())
}

func (m *member) finish() error {
	if !m.classic {
		return m.heartbeat()
	}
	joined, err := receive[*kmsg.JoinGroupResponse](m.line, m.joinRequest())
	if err = failure(err, func() int16 { return joined.ErrorCode }); err != nil {
		return err
	}
	m.epoch = joined.Generation
	held := kmsg.ConsumerMemberAssignment{
		Topics: []kmsg.ConsumerMemberAssignmentTopic{{Topic: m.topic, Partitions: []int32{0}}},
	}
	synced, err := call[*kmsg.SyncGroupResponse](m.line, 4, &kmsg.SyncGroupRequest{
		Group: m.group, Generation: m.epoch, MemberID: m.id,
		GroupAssignment: []kmsg.SyncGroupRequestGroupAssignment{{MemberID: m.id, MemberAssignment: held.AppendTo(nil)}},
	})
	return failure(err, func() int16 { return synced.ErrorCode })
}

func (m *member) heartbeat() error {
	if m.classic {
		request := &kmsg.HeartbeatRequest{Group: m.group, Generation: m.epoch, MemberID: m.id}
		response, err := call[*kmsg.HeartbeatResponse](m.line, 4, request)
		return failure(err, func() int16 { return response.ErrorCode })
	}
	response, err := call[*kmsg.ConsumerGroupHeartbeatResponse](m.line, 1, m.consumerHeartbeat())
	return failure(err, func() int16 { return response.ErrorCode })
}

func (m *member) commit(offset int64) error {
	partitions := []kmsg.OffsetCommitRequestTopicPartition{{Offset: offset, LeaderEpoch: -1}}
	response, err := call[*kmsg.OffsetCommitResponse](m.line, 9, &kmsg.OffsetCommitRequest{
		Group: m.group, Generation: m.epoch, MemberID: m.id,
		Topics: []kmsg.OffsetCommitRequestTopic{{Topic: m.topic, Partitions: partitions}},
	})
	return failure(err, func() int16 { return response.Topics[0].Partitions[0].ErrorCode })
}

func (m *member) expectCommitted(offset int64) error {
	response, err := call[*kmsg.OffsetFetchResponse](m.line, 7, &kmsg.OffsetFetchRequest{Group: m.group})
	if err == nil && (len(response.Topics) != 1 || response.Topics[0].Partitions[0].Offset != offset) {
		return fmt.Errorf("%s committed %d, but has %+v", m.group, offset, response)
	}
	return err
}

func (m *member) leave() error {
	if m.classic {
		response, err := call[*kmsg.LeaveGroupResponse](m.line, 2, &kmsg.LeaveGroupRequest{Group: m.group, MemberID: m.id})
		return failure(err, func() int16 { return response.ErrorCode })
	}
	m.epoch = -1
	return m.heartbeat()
}

func (m *member) joinRequest() *kmsg.JoinGroupRequest {
	subscription := kmsg.ConsumerMemberMetadata{Topics: []string{m.topic}}
	return &kmsg.JoinGroupRequest{
		Version: 9, Group: m.group, MemberID: m.id, ProtocolType: "consumer",
		SessionTimeoutMillis: sessionMillis, RebalanceTimeoutMillis: sessionMillis,
		Protocols: []kmsg.JoinGroupRequestProtocol{{Name: "range", Metadata: subscription.AppendTo(nil)}},
	}
}

func (m *member) consumerHeartbeat() *kmsg.ConsumerGroupHeartbeatRequest {
	request := kmsg.NewPtrConsumerGroupHeartbeatRequest()
	request.Group, request.MemberID, request.MemberEpoch = m.group, m.id, m.epoch
	request.Topics = []kmsg.ConsumerGroupHeartbeatRequestTopic{{TopicID: m.topicID, Partitions: []int32{0}}}
	return request
}

// failure is the call's own error, or else that of the response, which exists only if the call has none.
func failure(err error, code func() int16) error {
	if err != nil {
		return err
	}
	return kerr.ErrorForCode(code())
}
