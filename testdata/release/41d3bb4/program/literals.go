package main

import (
	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/format"
	"github.com/tokentape/tokentape/replay"
	"github.com/tokentape/tokentape/sanitize"
)

// A field that moves into an embedded struct can still be read, but no longer named in a literal.

func _(v capture.Config) capture.Config {
	return capture.Config{
		Upstream: v.Upstream, Out: v.Out, Mode: v.Mode, Rules: v.Rules, Source: v.Source, Spool: v.Spool,
		Encodings: v.Encodings, RotateSize: v.RotateSize, RotateEvery: v.RotateEvery, MaxDisk: v.MaxDisk, Sample: v.Sample,
		Duration: v.Duration, UpstreamRoots: v.UpstreamRoots, Key: v.Key, Passive: v.Passive, SessionHeader: v.SessionHeader,
		ClassHeader: v.ClassHeader, FirstByteTimeout: v.FirstByteTimeout, IdleTimeout: v.IdleTimeout, Logger: v.Logger,
	}
}

func _(v format.Gap) format.Gap {
	return format.Gap{
		Reason: v.Reason, Count: v.Count, From: v.From, To: v.To,
	}
}

func _(v format.Prefix) format.Prefix {
	return format.Prefix{
		Scope: v.Scope, BlockSize: v.BlockSize, IDs: v.IDs,
	}
}

func _(v format.Record) format.Record {
	return format.Record{
		V: v.V, ID: v.ID, Kind: v.Kind, Arrival: v.Arrival, Clock: v.Clock, Source: v.Source, SampleRate: v.SampleRate,
		API: v.API, Path: v.Path, Model: v.Model, Stream: v.Stream, Mode: v.Mode, KeyID: v.KeyID, Session: v.Session,
		ParentSession: v.ParentSession, ResponseID: v.ResponseID, PreviousResponseID: v.PreviousResponseID,
		CacheSalt: v.CacheSalt, Class: v.Class, Body: v.Body, Reply: v.Reply, BodyState: v.BodyState, Prefix: v.Prefix,
		Status: v.Status, Outcome: v.Outcome, FinishReason: v.FinishReason, PromptTokens: v.PromptTokens,
		OutputTokens: v.OutputTokens, ReasoningTokens: v.ReasoningTokens, CachedTokens: v.CachedTokens,
		TTFTMillis: v.TTFTMillis, E2EMillis: v.E2EMillis, OutputEvents: v.OutputEvents, Cache: v.Cache, Gap: v.Gap,
	}
}

func _(v format.Skipped) format.Skipped {
	return format.Skipped{
		Records: v.Records, Bytes: v.Bytes, First: v.First,
	}
}

func _(v replay.Config) replay.Config {
	return replay.Config{
		Traces: v.Traces, Stdin: v.Stdin, SkipBad: v.SkipBad, Target: v.Target, CAFile: v.CAFile, APIKey: v.APIKey,
		Header: v.Header, Model: v.Model, SessionHeader: v.SessionHeader, WaitReady: v.WaitReady, Metrics: v.Metrics,
		Filter: v.Filter, Sample: v.Sample, Replicas: v.Replicas, Users: v.Users, Limit: v.Limit, Duration: v.Duration,
		Loop: v.Loop, Seed: v.Seed, Speed: v.Speed, Pacing: v.Pacing, MaxGap: v.MaxGap, Rate: v.Rate, Burstiness: v.Burstiness,
		RampUpStrategy: v.RampUpStrategy, RampUpStartRPS: v.RampUpStartRPS, RampUpEndRPS: v.RampUpEndRPS,
		Concurrency: v.Concurrency, MaxConcurrency: v.MaxConcurrency, Cache: v.Cache, ResetCache: v.ResetCache,
		SessionMode: v.SessionMode, History: v.History, OutputLength: v.OutputLength, ScaleLengths: v.ScaleLengths,
		TooLong: v.TooLong, RemoteMedia: v.RemoteMedia, ContextLength: v.ContextLength, BlockSize: v.BlockSize,
		Warmup: v.Warmup, SLO: v.SLO, FailFast: v.FailFast, Repeat: v.Repeat, MaxErrorRate: v.MaxErrorRate, Grace: v.Grace,
		FirstByteTimeout: v.FirstByteTimeout, IdleTimeout: v.IdleTimeout, Question: v.Question, Labels: v.Labels,
		SaveReplies: v.SaveReplies, Attach: v.Attach, Out: v.Out, Force: v.Force, Command: v.Command, Log: v.Log, Plan: v.Plan,
		Shard: v.Shard, Shards: v.Shards, StartAt: v.StartAt, StartIn: v.StartIn, LogWarning: v.LogWarning, Excerpt: v.Excerpt,
	}
}

func _(v replay.Filter) replay.Filter {
	return replay.Filter{
		OnlyModels: v.OnlyModels, OnlyAPIs: v.OnlyAPIs, OnlyClasses: v.OnlyClasses, OnlySources: v.OnlySources, From: v.From,
		To: v.To, Peak: v.Peak, PeakBy: v.PeakBy,
	}
}

func _(v replay.Preview) replay.Preview {
	return replay.Preview{
		Workload: v.Workload, Load: v.Load, Scheduled: v.Scheduled, Skipped: v.Skipped, Skips: v.Skips, Clipped: v.Clipped,
		Endless: v.Endless, Sessions: v.Sessions, Duration: v.Duration, RequestRate: v.RequestRate,
		PromptTokens: v.PromptTokens, OutputTokens: v.OutputTokens, Warnings: v.Warnings, Plan: v.Plan,
	}
}

func _(v replay.Result) replay.Result {
	return replay.Result{
		V: v.V, Valid: v.Valid, InvalidReasons: v.InvalidReasons, Partial: v.Partial, Warnings: v.Warnings,
		Contract: v.Contract, Summary: v.Summary, Fidelity: v.Fidelity, Objectives: v.Objectives, Server: v.Server,
		Attribution: v.Attribution, Spread: v.Spread, ColdStart: v.ColdStart, Scores: v.Scores,
	}
}

// These can be compared with ==, and be the keys of a map.
var (
	_ map[format.Gap]bool
	_ map[format.Skipped]bool
	_ map[sanitize.Key]bool
)

func _(a, b replay.Result) bool {
	return a.Contract.Load == b.Contract.Load
}
