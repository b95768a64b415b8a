package providerid_test

import (
	"errors"
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/instancekit/instancekit/providerid"
)

type spec = providerid.Spec

var codecs = map[string]*providerid.Codec{
	"aws": providerid.MustCompile(spec{
		Format:    "aws:///{zone}/{id}",
		Accept:    []string{"aws:///{id}", "aws:////{id}", "aws://{_}/{zone}/{id}", "{id}"},
		Syntax:    map[string]string{"id": `i-[0-9a-f]+`},
		Hints:     []string{"zone"},
		Normalize: func(s string) string { return strings.TrimSuffix(s, "/") },
	}),
	"cloudscale":   providerid.MustCompile(spec{Format: "cloudscale://{id:uuid}"}),
	"equinix":      providerid.MustCompile(spec{Format: "equinixmetal://{id:uuid}", Accept: []string{"packet://{id}", "{id}"}}),
	"digitalocean": providerid.MustCompile(spec{Format: "digitalocean://{id:int}"}),
	"openstack": providerid.MustCompile(spec{
		Format: "openstack:///{id:uuid}",
		Accept: []string{"openstack://{region}/{id}"},
		Pinned: map[string]string{"region": "RegionOne"},
	}),
	"gce": providerid.MustCompile(spec{Format: "gce://{project}/{zone}/{id}"}),
	"azure": providerid.MustCompile(spec{
		Format:   "azure:///subscriptions/{subscription}/resourceGroups/{group}/providers/Microsoft.Compute/virtualMachines/{id}",
		FoldCase: []string{"group"},
	}),
	"alibaba": providerid.MustCompile(spec{Format: "{region}.{id}", Accept: []string{"alicloud://{region}.{id}"}}),
}

func rows(tb testing.TB) (rows [][]string) {
	data, err := os.ReadFile("testdata/provider-ids.tsv")
	if err != nil {
		tb.Fatal(err)
	}
	for _, line := range strings.Split(strings.TrimSuffix(string(data), "\n"), "\n")[1:] {
		rows = append(rows, strings.Split(line, "\t"))
	}
	return rows
}

func TestRealProviderIDs(t *testing.T) {
	var above providerid.ID
	for _, row := range rows(t) {
		codec, input, result, note := codecs[row[0]], row[1], row[2], row[3]
		id, err := codec.Parse(input)
		previous := above
		above = id
		t.Run(row[0]+" "+input, func(t *testing.T) {
			want := map[string]error{"foreign": providerid.ErrForeign, "malformed": providerid.ErrMalformed, "never gone": providerid.ErrMalformed}[result]
			if !errors.Is(err, want) {
				t.Fatalf("error = %v, want %v", err, want)
			}
			if err != nil {
				return
			}
			var values []string
			for _, m := range regexp.MustCompile(`(\w+)=([^ ;]+)`).FindAllStringSubmatch(note, -1) {
				values = append(values, m[2])
				if got := id.Part(m[1]); got != m[2] {
					t.Errorf("%s = %q, want %q", m[1], got, m[2])
				}
			}
			if id.String() != input {
				t.Errorf("String = %q, want the input", id)
			}
			if got := codec.ID(values...); result == "written" && got.String() != input {
				t.Errorf("wrote %q (%v)", got, got.Err())
			}
			if same := strings.Contains(note, "the same server"); strings.Contains(note, "line above") && id.Equal(previous) != same {
				t.Errorf("equal to %s: %t, want %t", previous, !same, same)
			}
		})
	}
}

func TestBrokenIDsAreMalformed(t *testing.T) {
	codec := providerid.MustCompile(spec{Format: "ex://{id}"})
	for _, s := range []string{"ex://", "ex:////", "ex:/1", "ex://..", "ex://a b", "ex://1\n", "ex://\xff", "ex://" + strings.Repeat("/", 1<<20), "ex://" + strings.Repeat("a", 600)} {
		if _, err := codec.Parse(s); !errors.Is(err, providerid.ErrMalformed) || len(err.Error()) > 200 {
			t.Errorf("Parse(%.20q) = %.300v, want a short ErrMalformed", s, err)
		}
	}
}

func TestWriting(t *testing.T) {
	for _, tc := range []struct {
		codec  string
		values []string
		want   string // empty: an error
	}{
		{"aws", []string{"i-1"}, "aws:///i-1"},
		{"aws", []string{"", "i-1"}, "aws:///i-1"},
		{"aws", []string{"a", "b", "i-1"}, ""},
		{"aws", []string{"a/b", "i-1"}, ""},
		{"digitalocean", []string{"007"}, "digitalocean://7"},
		{"digitalocean", []string{"0"}, ""},
		{"digitalocean", []string{"9223372036854775808"}, ""},
		{"cloudscale", []string{"1b4e28ba-2fa1-41d2-883f-0016d3cca42z"}, ""},
		{"gce", []string{"node-1"}, ""},
		{"alibaba", []string{"a", "b.c"}, "a.b.c"},
		{"alibaba", []string{"a.b", "c"}, ""},
		{"no codec", []string{"1"}, ""},
	} {
		id := codecs[tc.codec].ID(tc.values...)
		if id.String() != tc.want || errors.Is(id.Err(), providerid.ErrMalformed) != (tc.want == "") {
			t.Errorf("%s: ID(%q) = %q, %v; want %q", tc.codec, tc.values, id, id.Err(), tc.want)
		}
	}
}

func TestPinnedPart(t *testing.T) {
	codec := providerid.MustCompile(spec{Format: "ex://{region}/{id}", Pinned: map[string]string{"region": "north"}, FoldCase: []string{"region"}})
	if id := codec.ID("1"); id.String() != "ex://north/1" || !id.Equal(codec.ID("NORTH", "1")) {
		t.Errorf("ID = %q, want ex://north/1 in either case", id)
	}
	if err := codec.ID("south", "1").Err(); !errors.Is(err, providerid.ErrForeign) {
		t.Errorf("another region: %v, want ErrForeign", err)
	}
}

func TestZeroID(t *testing.T) {
	var a, b providerid.ID
	if a.Err() == nil || a.Equal(b) || a.Value() != "" || a.Int() != 0 {
		t.Errorf("the zero ID passes for a server: %#v", a)
	}
}

func TestBadSpecs(t *testing.T) {
	for want, s := range map[string]spec{
		"has no {id}":        {},
		"stray brace":        {Format: "x://{id"},
		"nothing between":    {Format: "x://{a}{id}"},
		"twice":              {Format: "x://{id}/{id}"},
		"unknown kind":       {Format: "x://{id:float}"},
		"is in no form":      {Format: "x://{id}", Hints: []string{"zone"}},
		"regular expression": {Format: "x://{id}", Syntax: map[string]string{"id": "("}},
		"pin a value":        {Format: "x://{r}/{id}", Pinned: map[string]string{"r": ""}},
		"out of Hints":       {Format: "x://{id}", Hints: []string{"id"}},
		"cannot be written":  {Format: "x://{_}/{id}"},
		"lacks {zone}":       {Format: "x://{zone}/{id}", Accept: []string{"{id}"}},
	} {
		if _, err := providerid.Compile(s); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("Compile(%+v) = %v, want %q", s, err, want)
		}
	}
}

func FuzzParse(f *testing.F) {
	for _, row := range rows(f) {
		f.Add(row[1])
	}
	f.Fuzz(func(t *testing.T, s string) {
		for name, codec := range codecs {
			id, err := codec.Parse(s)
			if err != nil && errors.Is(err, providerid.ErrForeign) == errors.Is(err, providerid.ErrMalformed) {
				t.Errorf("%s: %v is not of exactly one kind", name, err)
			}
			if err == nil && (id.String() != s || id.Value() == "" || id.Key() == "" || id.Err() != nil) {
				t.Errorf("%s: %q parsed as %#v", name, s, id)
			}
		}
	})
}

func FuzzWrite(f *testing.F) {
	f.Add("p", "eu-west-1b", "i-0abc")
	f.Add("", "a.b", "007")
	f.Fuzz(func(t *testing.T, a, b, c string) {
		for name, codec := range codecs {
			for _, id := range []providerid.ID{codec.ID(c), codec.ID(b, c), codec.ID(a, b, c)} {
				if id.Err() != nil {
					continue
				}
				back, err := codec.Parse(id.String())
				if err != nil || !back.Equal(id) {
					t.Errorf("%s: wrote %q, read %q, %v", name, id, back, err)
				}
				if plain := name == "aws" || name == "gce" || name == "azure" || name == "alibaba"; plain && back.Value() != c {
					t.Errorf("%s: wrote the ID %q, read %q", name, c, back.Value())
				}
			}
		}
	})
}

func Example() {
	ids := providerid.MustCompile(providerid.Spec{Format: "acme://{id:int}"})
	fmt.Println(ids.ID("42"))

	id, _ := ids.Parse("acme://42")
	fmt.Println(id.Int())

	_, err := ids.Parse("k3s://node-1")
	fmt.Println(errors.Is(err, providerid.ErrForeign))
	// Output:
	// acme://42
	// 42
	// true
}
