package providerid

import (
	"fmt"
	"strconv"
	"strings"
)

// ID names one server. It is immutable. Two spellings can name the same server,
// so == does not compile: use [ID.Equal], or [ID.Key] for a map.
type ID struct {
	codec *Codec
	text  string
	key   string
	// values has one for each of the codec's parts. It is nil if the key is the only one.
	values []string
	err    error
}

// Err is nil if the ID names a server. It is an error for the zero ID, and for
// one that [Codec.ID] could not write.
func (id ID) Err() error {
	if id.codec == nil && id.err == nil {
		return fmt.Errorf("%w: the ID is not set; make it with Codec.ID", ErrMalformed)
	}
	return id.err
}

// String returns the provider ID: byte for byte what was parsed, or else what the
// codec wrote.
func (id ID) String() string { return id.text }

// Value returns the {id} part, which is what the cloud's API calls the server.
func (id ID) Value() string { return id.Part(idPart) }

// Int returns the {id} part as a number, and 0 if it is none. For an {id:int} it
// is always positive.
func (id ID) Int() int64 {
	n, err := strconv.ParseInt(id.Value(), 10, 64)
	if err != nil {
		return 0
	}
	return n
}

// Part returns a named part, or "" if this ID's form has none.
func (id ID) Part(name string) string {
	if id.codec == nil {
		return ""
	}
	if at := id.codec.index(name); at >= 0 {
		return id.value(at)
	}
	return ""
}

func (id ID) value(at int) string {
	if id.values == nil {
		return id.key
	}
	return id.values[at]
}

// Key returns a string that two IDs of one codec share exactly when they name the
// same server. It is for maps in memory, not for storing.
func (id ID) Key() string { return id.key }

// Scope returns the identifying parts other than {id}, such as a project and a region,
// or "" if there are none. Servers of one scope are likely to fail together. Like
// [ID.Key], it is for comparing and not for storing. The scope of a list is another thing, which
// the backend chooses.
func (id ID) Scope() string {
	if id.codec == nil {
		return ""
	}
	var values []string
	for at, p := range id.codec.parts {
		if !p.identifies() || p.name == idPart {
			continue
		}
		value := id.value(at)
		if p.fold {
			value = strings.ToLower(value)
		}
		values = append(values, value)
	}
	return strings.Join(values, " ")
}

// Equal reports whether two IDs of one codec name the same server. An invalid ID
// equals nothing.
func (id ID) Equal(other ID) bool { return id.key != "" && id.key == other.key }
