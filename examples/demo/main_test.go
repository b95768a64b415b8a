package main

import (
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/klog/v2"

	"github.com/instancekit/instancekit/instances"
	"github.com/instancekit/instancekit/mapper"
)

func TestDemo(t *testing.T) {
	klog.SetLogger(logr.Discard())
	for name, tc := range map[string]struct {
		rules instances.Deletion
		want  []string
	}{
		"tells the story":                {want: []string{"fake://101", "ServerStopped", "ServerNotFound", "NoWitness", "error: <nil>"}},
		"fails if a dead node stays":     {instances.Deletion{Never: true}, []string{"error: step 3"}},
		"fails if a live one is deleted": {instances.Deletion{Witnesses: mapper.Off}, []string{"error: step 4"}},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var out strings.Builder
				err := run(&out, tc.rules)
				fmt.Fprint(&out, "error: ", err)
				time.Sleep(time.Minute)
				for _, want := range tc.want {
					if !strings.Contains(out.String(), want) {
						t.Errorf("no %q in:\n%s", want, out.String())
					}
				}
			})
		})
	}
}
