package main

import (
	"context"
	"encoding/binary"
	"io"
	"net"
	"sync"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// line is one connection. A franz-go client opens several, and opens them again unseen, so it cannot be counted.
type line struct {
	net.Conn
	calling sync.Mutex
}

func dial(ctx context.Context, o options) (*line, error) {
	connection, err := new(net.Dialer).DialContext(ctx, "tcp", o.broker)
	if err != nil {
		return nil, err
	}
	deadline, _ := ctx.Deadline()
	return &line{Conn: connection}, connection.SetDeadline(deadline)
}

func (l *line) send(request kmsg.Request) error {
	_, err := l.Write(kmsg.NewRequestFormatter(kmsg.FormatterClientID("scale")).AppendRequest(nil, request, 0))
	return err
}

func receive[Response kmsg.Response](l *line, request kmsg.Request) (Response, error) {
	response := request.ResponseKind().(Response)
	response.SetVersion(request.GetVersion())
	var size uint32
	if err := binary.Read(l, binary.BigEndian, &size); err != nil {
		return response, err
	}
	frame := make([]byte, size)
	if _, err := io.ReadFull(l, frame); err != nil {
		return response, err
	}
	header := 4 // The correlation id.
	if response.IsFlexible() {
		header++ // No tagged fields.
	}
	return response, response.ReadFrom(frame[header:])
}

func call[Response kmsg.Response](l *line, version int16, request kmsg.Request) (Response, error) {
	l.calling.Lock()
	defer l.calling.Unlock()
	request.SetVersion(version)
	if err := l.send(request); err != nil {
		return *new(Response), err
	}
	return receive[Response](l, request)
}

// dialTopic begins as a client does, and returns the topic's id too.
func dialTopic(ctx context.Context, o options) (*line, [16]byte, error) {
	l, err := dial(ctx, o)
	if err == nil {
		_, err = call[*kmsg.ApiVersionsResponse](l, 2, kmsg.NewPtrApiVersionsRequest())
	}
	if err != nil {
		return nil, [16]byte{}, err
	}
	request := &kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{{Topic: &o.topic}}}
	response, err := call[*kmsg.MetadataResponse](l, 12, request)
	if err != nil {
		return nil, [16]byte{}, err
	}
	return l, response.Topics[0].TopicID, nil
}
