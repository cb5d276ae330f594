package main

import (
	"fmt"
	"math/rand/v2"

	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	// Larger than a batch, so that a codec never meets a value twice, and small enough to stay in the CPU's cache.
	corpusBytes = 512 << 10
	// The leading bytes that tell one value from another.
	markBytes = 8
)

// corpus gives the value for each partition and offset, so a producer builds nothing and a reader knows what to expect.
type corpus [][]byte

// newCorpus makes values that are half random bytes and half zeros, the same in every process.
func newCorpus(valueBytes int) corpus {
	random := rand.NewChaCha8([32]byte{})
	values := make(corpus, corpusBytes/valueBytes)
	for i := range values {
		values[i] = make([]byte, valueBytes)
		_, _ = random.Read(values[i][:valueBytes/2]) // Never fails.
	}
	return values
}

func (c corpus) value(partition int32, offset int64) []byte {
	return c[(offset+int64(partition))%int64(len(c))]
}

// check fails unless the record is the one produced at that offset. The batch's CRC, which the client verifies,
// covers the rest of the value.
func (c corpus) check(record *kgo.Record, offset int64) error {
	if record.Offset != offset {
		return fmt.Errorf("partition %d gave offset %d in place of %d", record.Partition, record.Offset, offset)
	}
	want := c.value(record.Partition, offset)
	if len(record.Value) != len(want) || [markBytes]byte(record.Value) != [markBytes]byte(want) {
		return fmt.Errorf("partition %d has the wrong value at offset %d", record.Partition, offset)
	}
	return nil
}
