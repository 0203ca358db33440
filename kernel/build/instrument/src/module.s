# One copy of this stays in each executable or library. Until Haloscope's library has attached to
# it, records go to a small area that nothing reads, and the hooks return at once.
	.section .data.haloscope,"awG",@progbits,{attach}.group,comdat
	.p2align 6
	.weak __haloscope_module
	.hidden __haloscope_module
__haloscope_module:
	.quad 0xffffc, .Lhs_nowhere, .Lhs_nowhere, 0, -1, .Lhs_return, .Lhs_return_16, .Lhs_return
	.quad {diverted}, 0, {mix}, {check}, .Lhs_silent, .Lhs_return, 0xffffc

	.section .bss.haloscope,"awG",@nobits,{attach}.group,comdat
	.p2align 3
.Lhs_nowhere:
	.zero 0x200040

	.section .text.haloscope,"axG",@progbits,{attach}.group,comdat
	.weak {attach}, __start_{section}, __stop_{section}
	.hidden __start_{section}, __stop_{section}
.Lhs_start:
	.cfi_startproc
	movq {attach}@GOTPCREL(%rip), %rax
	testq %rax, %rax
	jz .Lhs_return
	leaq __haloscope_module(%rip), %rdi
	movq __start_{section}@GOTPCREL(%rip), %rsi
	movq __stop_{section}@GOTPCREL(%rip), %rdx
	jmp *%rax
.Lhs_silent:
	xorl %r11d, %r11d
.Lhs_return:
	ret
.Lhs_return_16:
	ret $16
	.cfi_endproc

	.section .init_array.00000,"awG",@init_array,{attach}.group,comdat
	.p2align 3
	.quad .Lhs_start
