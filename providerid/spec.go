// Package providerid reads and writes the value of a Node's spec.providerID.
//
// A [Codec] writes one form and accepts any number of older ones. It tells an
// ID that is another provider's ([ErrForeign]) from one that is ours but broken
// ([ErrMalformed]). Neither ever gets a Node deleted.
package providerid

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
)

// Spec describes a provider's IDs. Only Format is required.
//
// A form is literal text with named parts in braces, one of which is {id}:
// "gce://{project}/{zone}/{id}". A part is printable text without a slash or a
// space, and is never "." or "..". Two kinds of part are built in: {id:int} is a
// positive int64, and {id:uuid} is a UUID in either case, with or without dashes.
// Both read as their canonical spelling. A kind given once holds in every form.
//
// Every form must identify a server by the same parts. Kinds of server that do
// not, such as VMs and the instances of scale sets, each need their own codec and
// adapter, which instances.Combine joins.
type Spec struct {
	// Format is the form that the codec writes.
	Format string
	// Accept lists other forms that it reads, in order. In these, {_} stands for
	// a part that is ignored.
	Accept []string
	// Syntax replaces the rule for a part with a regular expression, which must
	// match the whole part.
	Syntax map[string]string
	// Hints lists the parts that do not identify the server, such as a zone
	// beside a globally unique ID. A form may leave them out. IDs that differ
	// only in hints are equal, so never list a part within which {id} counts,
	// such as a pool: poolA/0 would be poolB/0.
	Hints []string
	// Pinned fixes a part, to this CCM's region for example. An ID with another
	// value is foreign. A form may leave the part out.
	Pinned map[string]string
	// FoldCase lists the parts whose letter case does not matter.
	FoldCase []string
	// Normalize, if set, rewrites a provider ID before it is parsed.
	Normalize func(providerID string) string
}

// Compile checks a Spec and returns its codec. The error lists every problem.
func Compile(spec Spec) (*Codec, error) {
	c := &Codec{normalize: spec.Normalize}
	var errs []error
	for _, text := range slices.Concat([]string{spec.Format}, spec.Accept) {
		if err := c.addForm(text); err != nil {
			errs = append(errs, fmt.Errorf("form %q %w", text, err))
		}
	}
	if len(errs) == 0 {
		errs = append(c.configureParts(spec), c.checkForms()...)
	}
	if err := errors.Join(errs...); err != nil {
		return nil, fmt.Errorf("invalid provider ID spec: %w", err)
	}
	return c, nil
}

// MustCompile is [Compile] for a Spec written in the source. It panics on a bad
// one, as [regexp.MustCompile] does.
func MustCompile(spec Spec) *Codec {
	c, err := Compile(spec)
	if err != nil {
		panic(err)
	}
	return c
}

var placeholder = regexp.MustCompile(`\{(\w+)(?::(\w+))?\}`)

func (c *Codec) addForm(text string) error {
	literals := placeholder.Split(text, -1)
	if strings.ContainsAny(strings.Join(literals, ""), "{}") {
		return errors.New("has a stray brace; write a part as {name}")
	}

	f := form{text: text, prefix: literals[0]}
	for n, m := range placeholder.FindAllStringSubmatch(text, -1) {
		name, kind := m[1], m[2]
		if n > 0 && literals[n] == "" {
			return errors.New("has two parts with nothing between them; add a separator")
		}

		at := c.index(name)
		if at < 0 {
			at = len(c.parts)
			c.parts = append(c.parts, part{name: name, read: readText, hint: name == ignored})
		}
		if name != ignored && f.has(at) {
			return fmt.Errorf("has {%s} twice; rename one", name)
		}

		switch kind {
		case "":
		case "int":
			c.parts[at].read = readInt
		case "uuid":
			c.parts[at].read = readUUID
		default:
			return fmt.Errorf("has the unknown kind %q; use int, uuid or Syntax", kind)
		}
		f.fields = append(f.fields, field{part: at, then: literals[n+1]})
	}

	if !f.has(c.index(idPart)) {
		return errors.New(`has no {id}; write it like "name://{id}"`)
	}
	if scheme, _, ok := strings.Cut(f.prefix, "://"); ok {
		c.schemes = append(c.schemes, scheme+":")
	}
	c.forms = append(c.forms, f)
	return nil
}

func (c *Codec) configureParts(spec Spec) (errs []error) {
	each := func(option string, names []string, set func(*part) error) {
		for _, name := range names {
			err := errors.New("is in no form; correct the name")
			if at := c.index(name); at >= 0 {
				err = set(&c.parts[at])
			}
			if err != nil {
				errs = append(errs, fmt.Errorf("%s: {%s} %w", option, name, err))
			}
		}
	}

	each("Syntax", slices.Sorted(maps.Keys(spec.Syntax)), func(p *part) error {
		re, err := regexp.Compile(`^(?:` + spec.Syntax[p.name] + `)$`)
		if err != nil {
			return fmt.Errorf("needs a valid regular expression: %w", err)
		}
		p.read = func(s string) (string, bool) { return s, printable(s) && re.MatchString(s) }
		return nil
	})
	each("FoldCase", spec.FoldCase, func(p *part) error {
		p.fold = true
		return nil
	})
	each("Hints", spec.Hints, func(p *part) error {
		p.hint = true
		return nil
	})
	each("Pinned", slices.Sorted(maps.Keys(spec.Pinned)), func(p *part) error {
		pinned, ok := p.read(spec.Pinned[p.name])
		p.pinned = pinned
		if !ok {
			return fmt.Errorf("cannot be %q; pin a value that the part can hold", spec.Pinned[p.name])
		}
		return nil
	})
	return errs
}

// checkForms makes sure that any two IDs can be compared, whatever their forms.
func (c *Codec) checkForms() (errs []error) {
	if !c.parts[c.index(idPart)].identifies() {
		errs = append(errs, errors.New("{id} identifies the server; take it out of Hints and Pinned"))
	}
	if c.forms[0].has(c.index(ignored)) {
		errs = append(errs, errors.New("{_} cannot be written; move that form from Format to Accept"))
	}
	for _, f := range c.forms {
		for at, p := range c.parts {
			if p.identifies() && !f.has(at) {
				errs = append(errs, fmt.Errorf("form %q lacks {%s}, which tells servers apart in another form; "+
					"add it, or give each kind of server its own codec and adapter, "+
					"and join those with instances.Combine", f.text, p.name))
			}
		}
	}
	return errs
}
