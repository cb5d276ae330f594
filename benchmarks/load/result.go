package main

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"strconv"
	"syscall"
	"time"
)

type result struct {
	Records int     `json:"records"`
	Seconds float64 `json:"seconds"`
	// CPU time over those same seconds. The side that comes close to them is the limit.
	ClientCPUSeconds float64 `json:"client_cpu_seconds"`
	BrokerCPUSeconds float64 `json:"broker_cpu_seconds,omitempty"`
	Batches          int64   `json:"batches,omitempty"`
	P50Seconds       float64 `json:"p50_seconds,omitempty"`
	P99Seconds       float64 `json:"p99_seconds,omitempty"`
}

type stopwatch struct {
	brokerPID            int
	started              time.Time
	clientCPU, brokerCPU time.Duration
	err                  error
}

func startStopwatch(brokerPID int) stopwatch {
	var own syscall.Rusage
	ownErr := syscall.Getrusage(syscall.RUSAGE_SELF, &own)
	brokerCPU, brokerErr := cpuTimeOf(brokerPID)
	return stopwatch{
		brokerPID: brokerPID,
		started:   time.Now(),
		clientCPU: time.Duration(own.Utime.Nano() + own.Stime.Nano()),
		brokerCPU: brokerCPU,
		err:       errors.Join(ownErr, brokerErr),
	}
}

func (s stopwatch) elapsed() time.Duration {
	return time.Since(s.started)
}

func (s stopwatch) stop(records int) (*result, error) {
	end := startStopwatch(s.brokerPID)
	return &result{
		Records:          records,
		Seconds:          end.started.Sub(s.started).Seconds(),
		ClientCPUSeconds: (end.clientCPU - s.clientCPU).Seconds(),
		BrokerCPUSeconds: (end.brokerCPU - s.brokerCPU).Seconds(),
	}, errors.Join(s.err, end.err)
}

// cpuTimeOf gives the user and system time of all a process's threads, or 0 for no process.
func cpuTimeOf(pid int) (time.Duration, error) {
	const (
		tick = 10 * time.Millisecond
		// Counted from the field after the command name, which may hold spaces and brackets.
		userField, systemField = 11, 12
	)
	if pid == 0 {
		return 0, nil
	}
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	if err != nil {
		return 0, err
	}
	fields := bytes.Fields(stat[bytes.LastIndexByte(stat, ')')+1:])
	user, userErr := strconv.Atoi(string(fields[userField]))
	system, systemErr := strconv.Atoi(string(fields[systemField]))
	return time.Duration(user+system) * tick, errors.Join(userErr, systemErr)
}
