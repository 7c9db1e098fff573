package rundir

import (
	"context"
	"slices"

	"github.com/tokentape/tokentape/internal/storage"
)

// Fetch makes a run or a search, named by a local path or an s3:// URL, readable.
// Where a bucket holds neither, the folder is empty, and reading it says so.
// Close it after its last use.
func Fetch(ctx context.Context, name string) (*storage.Folder, error) {
	folder, err := storage.NewFolder(Dir(name))
	if err != nil || !storage.IsRemote(name) {
		return folder, err
	}
	if err := download(ctx, folder); err != nil {
		folder.Close()
		return nil, err
	}
	return folder, nil
}

func download(ctx context.Context, folder *storage.Folder) error {
	files, err := storage.Files(ctx, folder.Name, false)
	if err != nil {
		return err
	}
	if !slices.Contains(files, RecordFile) && !slices.Contains(files, CapacityFile) {
		return downloadJournal(ctx, folder)
	}
	files = slices.DeleteFunc(files, func(name string) bool {
		return !slices.Contains([]string{RecordFile, CapacityFile, ParquetFile, RepliesFile}, name)
	})
	attachments, err := storage.Files(ctx, storage.Join(folder.Name, AttachmentsDir), false)
	if err != nil {
		return err
	}
	for _, name := range attachments {
		files = append(files, AttachmentsDir+"/"+name)
	}
	for _, file := range files {
		if err := folder.Download(ctx, file); err != nil {
			return err
		}
	}
	return nil
}
