package providerid

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

var (
	// ErrForeign marks an ID of another provider, or one with another value in a
	// pinned part. Its Node is left alone.
	ErrForeign = errors.New("foreign provider ID")
	// ErrMalformed marks an ID that has our scheme but none of our forms. Its
	// Node is kept, and every question about it is an error.
	ErrMalformed = errors.New("malformed provider ID")
)

// maxLength bounds the work on an ID, which a kubelet chooses.
const maxLength = 512

// Codec parses and writes one provider's IDs. Get one from [Compile]. It is safe
// for concurrent use.
type Codec struct {
	parts     []part
	forms     []form // Format, then those of Accept
	schemes   []string
	normalize func(string) string
}

// Parse reads a provider ID. The error wraps [ErrForeign] or [ErrMalformed]. For a
// malformed ID it names the place of the fault, and the nearest form.
func (c *Codec) Parse(providerID string) (ID, error) {
	if c == nil || len(c.forms) == 0 {
		return ID{}, errNoCodec
	}

	s := providerID
	if c.normalize != nil {
		s = c.normalize(s)
	}

	// Every cached answer parses an ID, so the usual few parts stay on the stack.
	values := slices.Grow(make([]string, 0, 4), len(c.parts))[:len(c.parts)]
	for _, f := range c.forms {
		rest, ok := strings.CutPrefix(s, f.prefix)
		if ok && len(s) <= maxLength && match(c.parts, f.fields, rest, values) {
			return c.assemble(providerID, values)
		}
		clear(values)
	}

	kind := ErrForeign
	if slices.ContainsFunc(c.schemes, func(scheme string) bool { return strings.HasPrefix(s, scheme) }) {
		kind = ErrMalformed
	}
	return ID{}, &mismatch{kind: kind, codec: c, text: providerID, normalized: s}
}

var errNoCodec = fmt.Errorf("%w: the codec is empty; get one from providerid.Compile", ErrMalformed)

// ID returns the ID of a server, from the values of Format's parts in order. A
// single value is the {id}. If a hint is empty, the ID is written in the first
// accepted form that does without it.
//
// Values that cannot be written, or that would read back as another server, give
// an ID whose [ID.Err] says why. A backend can return that as it is: the mapper
// reports it.
func (c *Codec) ID(values ...string) ID {
	id, err := c.build(values)
	if err != nil {
		return ID{err: err}
	}
	return id
}

func (c *Codec) build(given []string) (ID, error) {
	if c == nil || len(c.forms) == 0 {
		return ID{}, errNoCodec
	}

	format := c.forms[0]
	malformed := func(why string) (ID, error) {
		return ID{}, fmt.Errorf("%w: %.120q as %s: %s", ErrMalformed, given, format.text, why)
	}

	values := make([]string, len(c.parts))
	switch len(given) {
	case 1:
		values[c.index(idPart)] = given[0]
	case len(format.fields):
		for n, f := range format.fields {
			values[f.part] = given[n]
		}
	default:
		return malformed("give one value for each part")
	}

	for at, p := range c.parts {
		if values[at] == "" && !p.identifies() {
			continue
		}
		canonical, ok := p.read(values[at])
		if !ok {
			return malformed("{" + p.name + "} is empty or has the wrong syntax")
		}
		values[at] = canonical
	}

	want, err := c.assemble("", values)
	if err != nil {
		return ID{}, err
	}
	for _, f := range c.forms {
		if text, ok := f.write(values); ok {
			if got, err := c.Parse(text); err == nil && got.Equal(want) {
				return got, nil
			}
		}
	}
	return malformed("no form reads back as the same server")
}

// assemble applies the pins to values, and works out the key.
func (c *Codec) assemble(text string, values []string) (ID, error) {
	id := ID{codec: c, text: text}
	for at, p := range c.parts {
		value := values[at]
		switch {
		case p.pinned != "":
			if value != "" && value != p.pinned && (!p.fold || !strings.EqualFold(value, p.pinned)) {
				return ID{}, fmt.Errorf("%w: its %s is %q, and ours is %q", errOtherPin, p.name, value, p.pinned)
			}
			values[at] = p.pinned
		case p.identifies():
			if p.fold {
				value = strings.ToLower(value)
			}
			if id.key != "" {
				value = id.key + " " + value // No part holds a space.
			}
			id.key = value
		}
	}
	if len(values) > 1 || id.key != values[0] {
		id.values = slices.Clone(values)
	}
	return id, nil
}

func (c *Codec) index(name string) int {
	return slices.IndexFunc(c.parts, func(p part) bool { return p.name == name })
}
