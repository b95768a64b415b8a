package providerid

// This file says why an ID does not parse.

import (
	"errors"
	"fmt"
	"math"
	"strings"
)

// errOtherPin marks an ID that has one of our forms, and another value in a pinned part.
var errOtherPin = fmt.Errorf("%w", ErrForeign)

// Fit says how near an ID came to a codec's forms, given the error of [Codec.Parse]. If several codecs
// refuse an ID, the error with the greatest fit is the one to go by.
//
// Another provider's ID has the fit 0, and a malformed one the number of bytes before its fault. An ID
// that differs only in a pinned part fits best: it is well-formed, whatever another codec makes of it.
func Fit(err error) int {
	var refused *mismatch
	switch {
	case errors.Is(err, errOtherPin):
		return math.MaxInt
	case errors.As(err, &refused) && errors.Is(err, ErrMalformed):
		_, fit := refused.nearest()
		return fit
	default:
		return 0
	}
}

// A mismatch is an ID that has none of a codec's forms. With several codecs most are never shown, so the
// work is left to Error.
type mismatch struct {
	kind             error // ErrForeign or ErrMalformed
	codec            *Codec
	text, normalized string
}

func (m *mismatch) Unwrap() error { return m.kind }

func (m *mismatch) Error() string {
	if len(m.text) > maxLength || len(m.normalized) > maxLength {
		return fmt.Sprintf("%v %.60q: it is longer than %d bytes, and should look like %s",
			m.kind, m.text, maxLength, m.codec.forms[0].text)
	}
	if errors.Is(m.kind, ErrForeign) {
		return fmt.Sprintf("%v %q: ours look like %s", m.kind, m.text, m.codec.forms[0].text)
	}

	nearest, fit := m.nearest()
	place := "it ends too soon"
	if rest := m.normalized[fit:]; rest != "" {
		place = fmt.Sprintf("it goes wrong at %.40q", rest)
	}
	return fmt.Sprintf("%v %q: %s, and should look like %s", m.kind, m.text, place, nearest.text)
}

// nearest returns the first of the forms that the most bytes of the ID fit.
func (m *mismatch) nearest() (nearest form, fit int) {
	nearest = m.codec.forms[0]
	s := m.normalized[:min(len(m.normalized), maxLength)]
	for _, f := range m.codec.forms {
		if n := f.fit(m.codec.parts, s); n > fit {
			nearest, fit = f, n
		}
	}
	return nearest, fit
}

// fit returns how many bytes at the start of s agree with a form that s does not match. Unlike match,
// it ends each part at the first separator.
func (f form) fit(parts []part, s string) int {
	at := sharedPrefix(s, f.prefix)
	if at < len(f.prefix) {
		return at
	}
	for _, x := range f.fields {
		if x.then == "" {
			break
		}
		text, _, _ := strings.Cut(s[at:], x.then[:1])
		if _, ok := parts[x.part].read(text); !ok {
			break
		}
		at += len(text)

		shared := sharedPrefix(s[at:], x.then)
		at += shared
		if shared < len(x.then) {
			break
		}
	}
	return at
}

func sharedPrefix(a, b string) (n int) {
	for n < min(len(a), len(b)) && a[n] == b[n] {
		n++
	}
	return n
}
