package compare

import (
	"encoding/xml"
	"fmt"
	"io"
	"strings"
)

// JUnit writes one test case for each gate of each new side. All that do not pass
// are failures, as they are for the exit code.
func JUnit(w io.Writer, s *Set) error {
	type failure struct {
		Type    string `xml:"type,attr"`
		Message string `xml:"message,attr"`
		Text    string `xml:",chardata"`
	}
	type testcase struct {
		Name    string   `xml:"name,attr"`
		Class   string   `xml:"classname,attr"`
		Failure *failure `xml:"failure"`
	}
	suite := struct {
		XMLName  xml.Name   `xml:"testsuite"`
		Name     string     `xml:"name,attr"`
		Tests    int        `xml:"tests,attr"`
		Failures int        `xml:"failures,attr"`
		Cases    []testcase `xml:"testcase"`
		Output   string     `xml:"system-out,omitempty"`
	}{Name: "tokentape compare", Output: strings.TrimSpace(s.Fidelity.Caveat())}
	for _, r := range s.Comparisons {
		for _, g := range r.Gates {
			c := testcase{Name: g.Gate, Class: "tokentape.compare"}
			if len(s.Comparisons) > 1 {
				c.Name = r.New.Name + ": " + g.Gate
			}
			if g.Verdict != Pass {
				c.Failure = &failure{g.Verdict, g.Reason, r.Headline}
				suite.Failures++
			}
			suite.Cases = append(suite.Cases, c)
		}
	}
	suite.Tests = len(suite.Cases)
	text, err := xml.MarshalIndent(suite, "", "  ")
	if err == nil {
		_, err = fmt.Fprintf(w, "%s%s\n", xml.Header, text)
	}
	return err
}
