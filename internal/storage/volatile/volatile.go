// Package volatile tells whether a file will be lost with its container, its pod
// or the next reboot.
package volatile

import (
	"os"
	"path/filepath"
	"strings"
)

// Place describes the short-lived storage that an absolute path is on. It is
// empty for a lasting disk, and on systems that do not list mounts as Linux does.
func Place(path string) string {
	mounts, _ := os.ReadFile("/proc/self/mountinfo")
	return place(path, string(mounts), inContainer())
}

func inContainer() bool {
	_, docker := os.Stat("/.dockerenv")
	_, podman := os.Stat("/run/.containerenv")
	return docker == nil || podman == nil || os.Getenv("KUBERNETES_SERVICE_HOST") != ""
}

var unescape = strings.NewReplacer(`\040`, " ", `\011`, "\t", `\012`, "\n", `\134`, `\`)

func place(path, mounts string, container bool) string {
	var source, point, kind string
	for line := range strings.Lines(mounts) {
		before, after, _ := strings.Cut(line, " - ")
		fields := strings.Fields(before)
		if len(fields) < 5 {
			continue
		}
		// The deepest mount holds the file, and of two at one point, the later.
		at := unescape.Replace(fields[4])
		if below, err := filepath.Rel(at, path); err == nil && filepath.IsLocal(below) && len(at) >= len(point) {
			source, point = fields[3], at
			kind, _, _ = strings.Cut(after, " ")
		}
	}
	switch {
	case kind == "tmpfs", kind == "ramfs":
		return "in memory (" + kind + ")"
	case strings.Contains(source, "kubernetes.io~empty-dir"):
		return "on an emptyDir, which ends with the pod"
	case point == "/" && (container || kind == "overlay"):
		return "in the container's own file system"
	default:
		return ""
	}
}
