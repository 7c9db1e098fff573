package volatile

import (
	"strings"
	"testing"
)

func TestOnlyStorageThatEndsIsNamed(t *testing.T) {
	const (
		disk    = "20 1 8:1 / / rw - ext4 /dev/sda1 rw\n"
		overlay = "20 1 0:50 / / rw master:1 - overlay overlay rw\n"
		volumes = `21 20 0:51 / /run rw - tmpfs tmpfs rw
22 21 8:2 /keys /run/my\040keys rw - xfs /dev/sda2 rw
23 20 8:1 /var/lib/kubelet/pods/1/volumes/kubernetes.io~empty-dir/s /scratch rw - ext4 /dev/sda1 rw
24 20 0:52 / /data rw - tmpfs tmpfs rw
25 24 8:3 / /data rw - ext4 /dev/sda3 rw
`
	)
	for _, c := range []struct {
		path, mounts string
		container    bool
		want         string
	}{
		{"/home/a/key", disk + volumes, false, ""},
		{"/home/a/key", disk + volumes, true, "container"},
		{"/home/a/key", overlay + volumes, false, "container"},
		{"/run/key", disk + volumes, false, "tmpfs"},
		{"/running/key", disk + volumes, false, ""},
		{"/run/my keys/key", overlay + volumes, true, ""},
		{"/scratch/key", overlay + volumes, true, "emptyDir"},
		{"/data/key", overlay + volumes, true, ""},
		{"/home/a/key", "", true, ""},
	} {
		if got := place(c.path, c.mounts, c.container); !strings.Contains(got, c.want) || (got == "") != (c.want == "") {
			t.Errorf("%s (container: %v) is %q, want %q", c.path, c.container, got, c.want)
		}
	}
}
