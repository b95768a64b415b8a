package nodegroup_test

import (
	"strings"
	"testing"

	"github.com/instancekit/instancekit/mapper/nodegroup"
)

type tags = map[string]string

func TestSpecsSelect(t *testing.T) {
	for _, c := range []struct {
		text               string
		namespace, cluster string
		yes, no            []tags
	}{
		{text: "clusterapi:", yes: []tags{nil, {"a": "1"}}},
		{text: "clusterapi:,,", yes: []tags{nil}},
		{text: "clusterapi:namespace=ns,clusterName=prod.example", namespace: "ns", cluster: "prod.example", yes: []tags{nil}},
		{text: "clusterapi:a=1,,example.com/b=2,", yes: []tags{{"a": "1", "example.com/b": "2", "c": "3"}}, no: []tags{{"a": "1"}, {"a": "2", "example.com/b": "2"}}},
		{text: "clusterapi:mylabel=", yes: []tags{{"mylabel": ""}}, no: []tags{nil, {"mylabel": "x"}}},
		{text: " clusterapi: a = 1 , a=1", yes: []tags{{"a": "1"}}, no: []tags{nil}},
		{text: "tag:", yes: []tags{nil}},
		{text: "tag:Cost Center=R&D,spot", yes: []tags{{"Cost Center": "R&D", "spot": ""}, {"Cost Center": "R&D", "spot": "x"}}, no: []tags{{"Cost Center": "R&D"}, {"spot": ""}}},
		{text: "tag:eks:cluster-name=prod", yes: []tags{{"eks:cluster-name": "prod"}}, no: []tags{{"eks": "prod"}}},
		{text: "tag:owner=arn:aws:iam::1:root", yes: []tags{{"owner": "arn:aws:iam::1:root"}}, no: []tags{nil}},
		{text: "tag:k8s:worker", yes: []tags{{"k8s:worker": ""}}, no: []tags{{"k8s": ""}}},
		{text: "tag:namespace=a", yes: []tags{{"namespace": "a"}}, no: []tags{nil}},
	} {
		t.Run(c.text, func(t *testing.T) {
			spec, err := nodegroup.ParseSpec(c.text)
			if err != nil || spec.Namespace != c.namespace || spec.ClusterName != c.cluster {
				t.Fatalf("got %+v, %v", spec, err)
			}
			for _, labels := range c.yes {
				if !spec.Matches(labels) {
					t.Errorf("%v does not match", labels)
				}
			}
			for _, labels := range c.no {
				if spec.Matches(labels) {
					t.Errorf("%v matches", labels)
				}
			}
		})
	}
}

var badSpecs = map[string]string{
	"":                                   "no colon",
	"clusterapi":                         "no colon",
	"clusterapi:a=1:b=2":                 "second colon",
	"tag:a=1,tag:b=2":                    "each spec on its own",
	"tag:a=1, clusterapi:":               "each spec on its own",
	"asg:tag=a":                          `prefix "asg" is unknown`,
	"clusterapi:a":                       `exactly one "="`,
	"clusterapi:a==1":                    `exactly one "="`,
	"clusterapi:=1":                      "needs a key",
	"tag:a=1=2":                          `exactly one "="`,
	"clusterapi:a b=1":                   "not valid",
	"clusterapi:a=-":                     "not valid",
	"clusterapi:a!=1":                    "not valid",
	"clusterapi:namespace=../x":          "not valid",
	"clusterapi:clusterName=Prod!":       "not valid",
	"clusterapi:clusterName=":            "would select every one",
	"clusterapi:namespace=":              "would select every one",
	"clusterapi:a=1,a=2":                 "nothing would match",
	"clusterapi:namespace=a,namespace=b": "give a spec for each",
	"tag:a=1,a=2":                        "nothing would match",
}

func TestBadSpecsAreRefusedWithTheReason(t *testing.T) {
	for text, want := range badSpecs {
		if _, err := nodegroup.ParseSpec(text); err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), text) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}

// An accepted spec matches what it spells out, and an item never widens it.
func FuzzParseSpec(f *testing.F) {
	for text := range badSpecs {
		f.Add(text)
	}
	f.Add("clusterapi:namespace=a,clusterName=b,c=,d=e")
	f.Add("tag:a,b=c")
	f.Fuzz(func(t *testing.T, text string) {
		spec, err := nodegroup.ParseSpec(text)
		if err != nil {
			return
		}
		_, items, _ := strings.Cut(text, ":")
		spelt := tags{}
		for item := range strings.SplitSeq(items, ",") {
			key, value, hasValue := strings.Cut(item, "=")
			if key = strings.TrimSpace(key); key != "" && (hasValue || spelt[key] == "") {
				spelt[key] = strings.TrimSpace(value)
			}
		}
		if !spec.Matches(spelt) {
			t.Errorf("%q does not match %q", text, spelt)
		}
		if narrows := spec.Namespace != "" || spec.ClusterName != "" || !spec.Matches(nil); narrows != (len(spelt) > 0) {
			t.Errorf("%q has the items %q, and narrows: %t", text, spelt, narrows)
		}
	})
}
