package main

import "runtime/debug"

// releaseVersion is set by the linker, in a release archive or an image.
var releaseVersion string

func version() string {
	if releaseVersion != "" {
		return releaseVersion
	}
	// Go takes it from the module's version, or from the clone's tag or commit.
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" && info.Main.Version != "(devel)" {
		return info.Main.Version
	}
	return "devel"
}
