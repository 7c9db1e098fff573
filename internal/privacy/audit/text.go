package audit

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/tokentape/tokentape/internal/trace"
)

var reveals = map[string][]string{
	trace.ModeShape: {
		"when requests arrived, and how long they and their replies were; that can hint at a topic or a language",
		"which known request fields were used, and which requests had the same value in an unknown one",
		"how conversations are built, and which requests share a session or a prefix",
		"to whoever holds the key, or can both send requests and read the trace: whether a guessed prompt was sent",
	},
	trace.ModeRedact: {
		"all the text of prompts, tools and replies but the values that a rule matched, with times, sizes and sessions",
		"the type of each replaced value, and where the same value occurs again",
		"to whoever holds the key, or can both send requests and read the trace: whether a stand-in is for a guessed value",
	},
	trace.ModeRaw: {
		"everything that was sent and answered, secrets in prompts included",
	},
}

var cannotDetect = []string{
	"names, street addresses, dates of birth, health details and confidential business text",
	"account, passport and other numbers that no rule describes",
	"secrets of an unknown form with no label, and phone numbers in a local form with no label",
	"values that are encoded (base64, hex), spelled out, or split over messages",
	"what is in images, sounds and token ids",
	"what redact mode misses, since it has the same detectors",
}

const maxListed = 20

// WriteText prints a report for people.
func WriteText(w io.Writer, r *Report) error {
	var b strings.Builder
	fmt.Fprintf(&b, "%d requests: %s\n", r.Requests, counts(r.Modes))

	if len(r.Fields) == 0 {
		b.WriteString("\nNo field holds readable text.\n")
	} else {
		b.WriteString("\nFields that hold readable text\n")
		table := tabwriter.NewWriter(&b, 0, 0, 2, ' ', 0)
		fmt.Fprintln(table, "  field\trecords\tbytes")
		for _, f := range r.Fields {
			fmt.Fprintf(table, "  %s\t%d\t%d\n", f.Field, f.Records, f.Bytes)
		}
		table.Flush()
	}

	if len(r.Findings) == 0 {
		b.WriteString("\nThe detectors found nothing.\n")
	} else {
		fmt.Fprintf(&b, "\nFindings: %s\n", counts(r.Types))
		table := tabwriter.NewWriter(&b, 0, 0, 2, ' ', 0)
		fmt.Fprintln(table, "  type\tfirst in record\tfield\tbytes\ttimes")
		for _, f := range r.Findings[:min(len(r.Findings), maxListed)] {
			fmt.Fprintf(table, "  %s\t%s\t%s\t%d-%d\t%d\n", f.Type, f.Record, f.Field, f.Start, f.End, f.Occurrences)
		}
		table.Flush()
		if more := len(r.Findings) - maxListed; more > 0 {
			fmt.Fprintf(&b, "  and %d more; --json lists them all\n", more)
		}
	}

	for _, mode := range slices.Sorted(maps.Keys(r.Reveals)) {
		fmt.Fprintf(&b, "\nBy design, %s records reveal\n  - %s\n", mode, strings.Join(r.Reveals[mode], "\n  - "))
	}
	writeMeasurements(&b, r.Measurements)
	fmt.Fprintf(&b, "\nThis audit cannot detect\n  - %s\n", strings.Join(r.CannotDetect, "\n  - "))
	b.WriteString("\nA sanitized trace is pseudonymized data: guard it as you do production logs.\n")
	switch {
	case r.ReviewTexts != nil:
		fmt.Fprintf(&b, "The review file holds %d distinct texts.\n", *r.ReviewTexts)
	case r.Modes[trace.ModeRedact]+r.Modes[trace.ModeRaw] > 0:
		b.WriteString("Before it is shared, have a person read it: --review FILE writes each distinct text once.\n")
	}
	_, err := io.WriteString(w, b.String())
	return err
}

func writeMeasurements(b *strings.Builder, list []Measurement) {
	if len(list) == 0 {
		b.WriteString("\nNo record holds a latency or a cache count.\n")
		return
	}
	b.WriteString("\nLatencies and cache counts describe the server that was recorded\n")
	table := tabwriter.NewWriter(b, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "  field\trecords\treveals")
	var kinds []string
	for _, m := range list {
		fmt.Fprintf(table, "  %s\t%d\t%s\n", m.Field, m.Records, m.Reveals)
		kinds = append(kinds, m.Kind)
	}
	table.Flush()
	fmt.Fprintf(b, "  'tokentape sanitize --share --drop %s' leaves them out.\n", strings.Join(slices.Compact(kinds), ","))
}

func counts(by map[string]int) string {
	var parts []string
	for _, name := range slices.Sorted(maps.Keys(by)) {
		parts = append(parts, fmt.Sprintf("%d %s", by[name], name))
	}
	return strings.Join(parts, ", ")
}
