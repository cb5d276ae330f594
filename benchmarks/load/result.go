package main

import (
	"syscall"
	"time"
)

type result struct {
	Records int     `json:"records"`
	Seconds float64 `json:"seconds"`
	// This process's own CPU time. When it nears Seconds, the client is the limit.
	CPUSeconds float64 `json:"cpu_seconds"`
	Batches    int64   `json:"batches,omitempty"`
	P50Seconds float64 `json:"p50_seconds,omitempty"`
	P99Seconds float64 `json:"p99_seconds,omitempty"`
}

type stopwatch struct {
	started time.Time
	cpu     time.Duration
}

func startStopwatch() stopwatch {
	return stopwatch{time.Now(), cpuTime()}
}

func (s stopwatch) elapsed() time.Duration {
	return time.Since(s.started)
}

func (s stopwatch) result(records int) *result {
	return &result{Records: records, Seconds: s.elapsed().Seconds(), CPUSeconds: (cpuTime() - s.cpu).Seconds()}
}

func cpuTime() time.Duration {
	var used syscall.Rusage
	if err := syscall.Getrusage(syscall.RUSAGE_SELF, &used); err != nil {
		panic(err)
	}
	return time.Duration(used.Utime.Nano() + used.Stime.Nano())
}
