package tempfile

import "golang.org/x/sys/windows"

const deleteOnClose = windows.FILE_FLAG_DELETE_ON_CLOSE
