package main

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	heartbeatInterval = 5 * time.Second
	commitsPerGroup   = 4
)

// groups is -size groups with one member each, on a connection of its own. Every other one has the classic protocol.
type groups struct {
	options
	fail      context.CancelCauseFunc
	members   []*member
	committed int64
	quiet     chan struct{}
	beating   sync.WaitGroup
}

func (g *groups) each(ctx context.Context, work func(int, *member) error) error {
	return forEach(ctx, g.size, atOnce, func(i int) error { return work(i, g.members[i]) })
}

func (g *groups) join(ctx context.Context) error {
	for i := range g.size {
		g.members = append(g.members, &member{group: fmt.Sprint("group-", i), classic: i%2 == 0, topic: g.topic})
	}
	err := g.each(ctx, func(_ int, m *member) (err error) {
		if m.line, m.topicID, err = dialTopic(ctx, g.options); err != nil {
			return err
		}
		found, err := call[*kmsg.FindCoordinatorResponse](m.line, 3, &kmsg.FindCoordinatorRequest{CoordinatorKey: m.group})
		if err = failure(err, func() int16 { return found.ErrorCode }); err != nil {
			return err
		}
		return m.begin()
	})
	if err == nil {
		err = g.each(ctx, func(_ int, m *member) error { return m.finish() })
	}
	if err == nil {
		g.startHeartbeats()
	}
	return err
}

// startHeartbeats spreads them evenly over the interval. Any refusal fails the run.
func (g *groups) startHeartbeats() {
	g.quiet = make(chan struct{})
	for i, m := range g.members {
		g.beating.Go(func() {
			for pause := heartbeatInterval * time.Duration(i) / time.Duration(g.size); ; pause = heartbeatInterval {
				select {
				case <-g.quiet:
					return
				case <-time.After(pause):
					if err := m.heartbeat(); err != nil {
						g.fail(fmt.Errorf("a heartbeat of %s: %w", m.group, err))
					}
				}
			}
		})
	}
}

func (g *groups) stopHeartbeats() {
	close(g.quiet)
	g.beating.Wait()
}

func (g *groups) commit(ctx context.Context) error {
	for range commitsPerGroup {
		g.committed++
		if err := g.each(ctx, func(i int, m *member) error { return m.commit(g.committed + int64(i)) }); err != nil {
			return err
		}
	}
	return nil
}

func (g *groups) list(context.Context) error {
	return g.expectListed(g.size, "Stable")
}

func (g *groups) expectListed(count int, states ...string) error {
	response, err := call[*kmsg.ListGroupsResponse](g.members[0].line, 5, &kmsg.ListGroupsRequest{StatesFilter: states})
	if err = failure(err, func() int16 { return response.ErrorCode }); err == nil && len(response.Groups) != count {
		return fmt.Errorf("%d groups are listed as %v, not %d", len(response.Groups), states, count)
	}
	return err
}

// hangUp closes the connections. The members stay in their groups.
func (g *groups) hangUp(ctx context.Context) error {
	g.stopHeartbeats()
	return g.each(ctx, func(_ int, m *member) error { return m.Close() })
}

// resume connects again, and fails unless each member is still in its group and finds its last commit.
func (g *groups) resume(ctx context.Context) error {
	err := g.each(ctx, func(i int, m *member) (err error) {
		if m.line, err = dial(ctx, g.options); err != nil {
			return err
		}
		if err := m.heartbeat(); err != nil {
			return err
		}
		return m.expectCommitted(g.committed + int64(i))
	})
	if err == nil {
		g.startHeartbeats()
	}
	return err
}

func (g *groups) leaveAndDelete(ctx context.Context) error {
	g.stopHeartbeats()
	err := g.each(ctx, func(_ int, m *member) error {
		if err := m.leave(); err != nil {
			return err
		}
		response, err := call[*kmsg.DeleteGroupsResponse](m.line, 2, &kmsg.DeleteGroupsRequest{Groups: []string{m.group}})
		return failure(err, func() int16 { return response.Groups[0].ErrorCode })
	})
	if err != nil {
		return err
	}
	return g.expectListed(0)
}
