package main

import (
	"bufio"
	"context"
	"fmt"
	"os"
	"sync/atomic"
)

// The requests under way at once, whatever the size, so that a larger job is a longer one and not a harder flood.
const atOnce = 32

type step func(context.Context) error

// runSteps does the steps of the scale benchmark as standard input names them, and echoes each name when it is done.
// Connections and group members stay from one step to the next.
func runSteps(ctx context.Context, o options) (*result, error) {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	spread, connections, groups := newSpread(o), &connections{options: o}, &groups{options: o, fail: fail}
	steps := map[string]step{
		"create-topics": spread.create,
		"write":         spread.write,
		"read":          spread.read,
		"metadata":      spread.describe,
		"delete-topics": spread.delete,
		"connect":       connections.connect,
		"produce":       connections.produce,
		"hold-fetches":  connections.holdFetches,
		"wake-fetches":  connections.wakeFetches,
		"join":          groups.join,
		"commit":        groups.commit,
		"list":          groups.list,
		"hang-up":       groups.hangUp,
		"resume":        groups.resume,
		"delete-groups": groups.leaveAndDelete,
	}
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		name := lines.Text()
		if steps[name] == nil {
			return nil, fmt.Errorf("there is no step %q", name)
		}
		if err := steps[name](ctx); err != nil {
			fail(err)
		}
		if err := context.Cause(ctx); err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
		fmt.Println(name)
	}
	return nil, nil
}

// forEach does the work for 0 to count-1, and stops at the first error.
func forEach(ctx context.Context, count, workers int, work func(int) error) error {
	var next atomic.Int64
	return together(ctx, workers, func(ctx context.Context, _ int) error {
		for i := int(next.Add(1) - 1); i < count && ctx.Err() == nil; i = int(next.Add(1) - 1) {
			if err := work(i); err != nil {
				return fmt.Errorf("number %d: %w", i, err)
			}
		}
		return nil
	})
}
