// Package queuescript runs scripts on client-go's queue, for tests/e2e/client_go_queue.rs, which describes them.
//
// It is a test because only tests can use synctest. That gives the queue and its token bucket a fake clock, and lets
// each step wait until the queue's own goroutine has nothing left to do.
package queuescript

import (
	"flag"
	"fmt"
	"os"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/client-go/util/workqueue"
)

var (
	scriptsFile = flag.String("scripts", "", "the file of scripts, one to a line")
	answersFile = flag.String("answers", "", "the file to write, with a line for each script")
)

func TestRun(t *testing.T) {
	if *scriptsFile == "" {
		t.Skip("needs -scripts and -answers")
	}
	scripts, err := os.ReadFile(*scriptsFile)
	if err != nil {
		t.Fatal(err)
	}
	var answers strings.Builder
	for script := range strings.Lines(string(scripts)) {
		synctest.Test(t, func(t *testing.T) { fmt.Fprintln(&answers, strings.Join(run(t, script), " ")) })
	}
	if err := os.WriteFile(*answersFile, []byte(answers.String()), 0o600); err != nil {
		t.Fatal(err)
	}
}

func run(t *testing.T, script string) (answers []string) {
	queue := workqueue.NewTypedRateLimitingQueue(workqueue.DefaultTypedControllerRateLimiter[string]())
	defer queue.ShutDown()
	start := time.Now()
	millis := func(word string) time.Duration {
		n, err := strconv.Atoi(word)
		if err != nil {
			t.Fatal(err)
		}
		return time.Duration(n) * time.Millisecond
	}

	for step := range strings.SplitSeq(script, ";") {
		switch words := strings.Fields(step); words[0] {
		case "add":
			queue.Add(words[1])
		case "after":
			queue.AddAfter(words[1], millis(words[2]))
		case "retry":
			queue.AddRateLimited(words[1])
		case "done":
			queue.Done(words[1])
		case "forget":
			queue.Forget(words[1])
		case "sleep":
			time.Sleep(millis(words[1]))
		case "shutdown":
			queue.ShutDown()
		case "requeues":
			answers = append(answers, strconv.Itoa(queue.NumRequeues(words[1])))
		case "len":
			answers = append(answers, strconv.Itoa(queue.Len()))
		case "get":
			key := "none"
			if queue.Len() > 0 {
				key, _ = queue.Get()
			}
			answers = append(answers, key)
		case "wait":
			key, closed := queue.Get()
			if closed {
				key = "closed"
			}
			answers = append(answers, fmt.Sprintf("%s@%d", key, time.Since(start).Milliseconds()))
		default:
			t.Fatalf("unknown step %q", step)
		}
		synctest.Wait()
	}
	return answers
}
