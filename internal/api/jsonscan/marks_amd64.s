#include "textflag.h"

DATA  bytes<>+0(SB)/5, $"\"\\\x1f\x26\x7f"
GLOBL bytes<>(SB), RODATA, $5

// MARK sets a result's bit for each byte of Y0 and Y1 that equals the same in low and high.
#define MARK(low, high, result) \
	VPCMPEQB  low, Y0, Y4  \
	VPCMPEQB  high, Y1, Y5 \
	VPMOVMSKB Y4, AX       \
	VPMOVMSKB Y5, BX       \
	SHLQ      $32, BX      \
	ORQ       BX, AX       \
	MOVQ      AX, result

// func markByVectors(b *block) (quotes, backslashes, controls, brackets uint64)
TEXT ·markByVectors(SB), NOSPLIT, $0-40
	MOVQ    b+0(FP), SI
	VMOVDQU (SI), Y0
	VMOVDQU 32(SI), Y1

	VPBROADCASTB bytes<>+0(SB), Y2
	MARK(Y2, Y2, quotes+8(FP))

	VPBROADCASTB bytes<>+1(SB), Y2
	MARK(Y2, Y2, backslashes+16(FP))

	// A control is its own minimum with 0x1f.
	VPBROADCASTB bytes<>+2(SB), Y3
	VPMINUB      Y3, Y0, Y2
	VPMINUB      Y3, Y1, Y3
	MARK(Y2, Y3, controls+24(FP))

	VPBROADCASTB bytes<>+3(SB), Y2
	VPOR         Y2, Y0, Y0
	VPOR         Y2, Y1, Y1
	VPBROADCASTB bytes<>+4(SB), Y2
	MARK(Y2, Y2, brackets+32(FP))

	VZEROUPPER
	RET
