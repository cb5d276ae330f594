// Command kop-load puts one kind of load on a Kafka-protocol broker and prints what it measured as JSON.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"os"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/plain"
)

const usage = `usage: kop-load COMMAND [flags]

  create    create the topic, and wait until every partition answers
  produce   fill the empty topic as fast as the broker allows
  consume   read the topic from the start, and check it against what produce wrote
  latency   send one record at a time to the empty topic, and time it from send to receipt
  crowd     fill the empty topic from many producers, while as many consumers read and check it
  commit    commit offsets, one at a time, from a client and a group for each partition
  transact  commit one-record transactions, one at a time, from a client for each partition of the empty topic
  delete    delete the topic
  steps     do the steps of the scale benchmark that standard input names

`

type options struct {
	broker     string
	brokerPID  int
	user       string
	password   string
	topic      string
	partitions int
	clients    int
	configs    []string
	records    int
	size       int
	valueBytes int
	batchBytes int
	linger     time.Duration
	lz4        bool
	stopAfter  time.Duration
	timeout    time.Duration
}

var commands = map[string]func(context.Context, options) (*result, error){
	"create":   createTopic,
	"produce":  produce,
	"consume":  consume,
	"latency":  measureLatency,
	"crowd":    crowd,
	"commit":   commitOffsets,
	"transact": transact,
	"delete":   deleteTopic,
	"steps":    runSteps,
}

func main() {
	var o options
	flags := defineFlags(&o)
	if len(os.Args) < 2 || commands[os.Args[1]] == nil {
		flags.Usage()
		os.Exit(2)
	}
	_ = flags.Parse(os.Args[2:]) // Exits on a bad flag.
	if err := run(os.Args[1], o, flags.Args()); err != nil {
		fmt.Fprintf(os.Stderr, "kop-load %s: %v\n", os.Args[1], err)
		os.Exit(1)
	}
}

func defineFlags(o *options) *flag.FlagSet {
	flags := flag.NewFlagSet("kop-load", flag.ExitOnError)
	flags.Usage = func() {
		fmt.Fprint(os.Stderr, usage)
		flags.PrintDefaults()
	}
	flags.StringVar(&o.broker, "broker", "127.0.0.1:9092", "the broker's `host:port`")
	flags.IntVar(&o.brokerPID, "broker-pid", 0, "the broker's process id, to report its CPU time")
	flags.StringVar(&o.user, "user", "", "log in by SASL/PLAIN with this user name")
	flags.StringVar(&o.password, "password", "", "the password for -user")
	flags.StringVar(&o.topic, "topic", "load", "the topic")
	flags.IntVar(&o.partitions, "partitions", 16, "the topic's partitions")
	flags.IntVar(&o.clients, "clients", 4, "crowd: the producers, and also the consumers; a divisor of -partitions")
	flags.Func("config", "create: a topic setting as `key=value`; may be repeated", func(setting string) error {
		o.configs = append(o.configs, setting)
		return nil
	})
	flags.IntVar(&o.records, "records", 160_000, "records or commits in all; a multiple of -partitions")
	flags.IntVar(&o.size, "size", 1000, "steps: how many partitions, connections or groups")
	flags.IntVar(&o.valueBytes, "value-bytes", 1024, "the size of each value")
	flags.IntVar(&o.batchBytes, "batch-bytes", 128<<10, "produce, crowd: the size of a batch; 0 for one record per batch")
	flags.DurationVar(&o.linger, "linger", 10*time.Millisecond, "produce, crowd: how long a batch waits to fill")
	flags.BoolVar(&o.lz4, "lz4", false, "produce, crowd: compress batches")
	flags.DurationVar(&o.stopAfter, "stop-after", time.Hour, "all but crowd: stop short of -records after this long")
	flags.DurationVar(&o.timeout, "timeout", 2*time.Minute, "fail after this long")
	return flags
}

func (o options) validate() error {
	switch {
	case o.partitions < 1:
		return errors.New("-partitions must be positive")
	case o.records < 1 || o.records%o.partitions != 0:
		return fmt.Errorf("-records must be a positive multiple of the %d partitions", o.partitions)
	case o.valueBytes < 2*markBytes || o.valueBytes > corpusBytes/4:
		return fmt.Errorf("-value-bytes must be from %d to %d", 2*markBytes, corpusBytes/4)
	}
	return nil
}

func run(command string, o options, extra []string) error {
	if len(extra) > 0 {
		return fmt.Errorf("unexpected argument %q", extra[0])
	}
	if err := o.validate(); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(context.Background(), o.timeout)
	defer cancel()
	measured, err := commands[command](ctx, o)
	if err != nil || measured == nil {
		return err
	}
	return json.NewEncoder(os.Stdout).Encode(measured)
}

// connect returns a client that has reached the broker. By franz-go's default it is idempotent, with acks=all.
func connect(ctx context.Context, o options, extra ...kgo.Opt) (*kgo.Client, error) {
	if o.user != "" {
		extra = append(extra, kgo.SASL(plain.Auth{User: o.user, Pass: o.password}.AsMechanism()))
	}
	client, err := kgo.NewClient(append([]kgo.Opt{
		kgo.SeedBrokers(o.broker),
		kgo.DefaultProduceTopic(o.topic),
		kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.ProducerBatchCompression(kgo.NoCompression()),
		kgo.DisableClientMetrics(),
		// With the default of 5 s, one retriable error would decide a round.
		kgo.MetadataMinAge(10 * time.Millisecond),
	}, extra...)...)
	if err != nil {
		return nil, err
	}
	if err := client.Ping(ctx); err != nil {
		client.Close()
		return nil, fmt.Errorf("no broker answers at %q: %w", o.broker, err)
	}
	return client, nil
}
