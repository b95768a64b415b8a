package ccm

import (
	"cmp"
	"context"
	"encoding/json"
	"io"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/go-logr/logr"
	"k8s.io/klog/v2"
)

func printJSON[T any](out io.Writer, value T) error {
	encoder := json.NewEncoder(out)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(value)
}

const partColumn = "PART"

// table lays rows out as kubectl does, with a dash for an empty cell. The first row is the header.
func table(rows [][]string, showParts bool) string {
	partAt := slices.Index(rows[0], partColumn)

	var text strings.Builder
	writer := tabwriter.NewWriter(&text, 0, 0, 3, ' ', 0)
	for _, row := range rows {
		var cells []string
		for i, cell := range row {
			if i != partAt || showParts {
				cells = append(cells, cmp.Or(strings.Join(strings.Fields(cell), " "), "-"))
			}
		}
		_, _ = io.WriteString(writer, strings.Join(cells, "\t")+"\n") // a Builder never fails
	}
	_ = writer.Flush()
	return text.String()
}

// quietly drops the library's logs unless -v asks for them, because a subcommand's output has the
// same facts.
func quietly(ctx context.Context) context.Context {
	if klog.V(1).Enabled() {
		return ctx
	}
	return klog.NewContext(ctx, logr.Discard())
}
