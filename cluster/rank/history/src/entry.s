# Each takes a site in r10, and an address in r11.
	.macro keep register
	pushq \register
	.cfi_adjust_cfa_offset 8
	.endm
	.macro restore register
	popq \register
	.cfi_adjust_cfa_offset -8
	.endm
	.macro record_of register
	andq .Lmask(%rip), \register
	addq \register, \register
	addq .Lrecords(%rip), \register
	.endm
	.macro function name
	.globl \name
	.hidden \name
	.type \name, @function
	.p2align 4
\name:
	.cfi_startproc
	.endm

	.pushsection .rodata
	.p2align 3
.Lmask:	.quad {mask}
.Lrecords:	.quad {records}
.Lplane:	.quad {plane}
.Lmix:	.quad {mix}
.Ldial:	.quad {dial}
.Lsource_bits:	.quad {source_bits}
	.popsection

	.pushsection .text
function haloscope_history_hook
	keep %rbp
	.cfi_offset %rbp, -16
	movq %rsp, %rbp
	.cfi_def_cfa_register %rbp
	.irp register, %rax, %r9, %r8, %rcx, %rdx, %rsi, %rdi, %r10, %r11
	pushq \register
	.endr
	movq %rsp, %rdi
	andq $-16, %rsp
	subq $256, %rsp
	.irp n, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15
	movaps %xmm\n, 16*\n(%rsp)
	.endr
	movq %rsp, %rsi
	call {dispatch}
	.irp n, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15
	movaps 16*\n(%rsp), %xmm\n
	.endr
	leaq -72(%rbp), %rsp
	.irp register, %r11, %r10, %rdi, %rsi, %rdx, %rcx, %r8, %r9, %rax, %rbp
	popq \register
	.endr
	.cfi_def_cfa %rsp, 8
	.cfi_same_value %rbp
	ret
	.cfi_endproc

# The source and the value are on the stack. The site remembers the last path that it copied, and
# what turns that into its successor. One that meets several paths has a table of those, as its tag.
function haloscope_history_copy
	keep %rax
	keep %rcx
	keep %rdx
	keep %rsi
	movq 40(%rsp), %rcx
	record_of %rcx
	movq (%rcx), %rax
	movq 48(%rsp), %rdx
	imulq .Lmix(%rip), %rdx
	xorq %rax, %rdx
	shrq ${check_shift}, %rdx
	jnz 3f
	movq 8(%r10), %rsi
	movl %eax, %edx
	andl ${path_and_flags}, %edx
	cmpl %esi, %edx
	jne 4f
5:	shrq $32, %rsi
	xorq %rax, %rsi
	movl $8, %edx
	testb ${wide}, %al
	cmovzq .Lplane(%rip), %rdx
	testb ${through}, {flags}(%r10)
	jz 1f
	testb ${copy}, %al
	movl $0, %eax
	cmovnzq (%rcx,%rdx), %rax
	jmp 2f
1:	movq 40(%rsp), %rax
	shlq $3, %rax
2:	andq .Lsource_bits(%rip), %rax
	orq {fresh_extra}(%rip), %rax
	record_of %r11
	movq %rsi, (%r11)
	movq %rax, (%r11,%rdx)
	.irp register, %rsi, %rdx, %rcx, %rax
	restore \register
	.endr
	ret $16
	.cfi_def_cfa_offset 40
4:	cmpb ${copies}, {kind}(%r10)
	jne 3f
	movq (%r10), %rsi
	testq %rsi, %rsi
	jz 3f
	imull ${scatter}, %edx, %edx
	shrl $(32 - {way_bits}), %edx
	movq (%rsi,%rdx,8), %rsi
	movl %eax, %edx
	andl ${path_and_flags}, %edx
	cmpl %esi, %edx
	je 5b
3:	.irp register, %rsi, %rdx, %rcx, %rax
	restore \register
	.endr
	call haloscope_history_hook
	ret $16
	.cfi_endproc

# Marks a local as unset, with a check of whatever each of its words holds now.
function haloscope_history_mark
	keep %rax
	keep %rcx
	keep %rdx
	movq 8(%r10), %rcx
	shrq $2, %rcx
	movq %r11, %rdx
	record_of %rdx
1:	movl -4(%r11,%rcx,4), %eax
	imulq .Lmix(%rip), %rax
	shrq ${check_shift}, %rax
	shlq ${check_shift}, %rax
	orq (%r10), %rax
	movq %rax, -8(%rdx,%rcx,8)
	decq %rcx
	jnz 1b
	.irp register, %rdx, %rcx, %rax
	restore \register
	.endr
	ret
	.cfi_endproc
# r11 says which tally, and then whether to trap. The main thread's passes are counted here.
function haloscope_history_tick
	cmpq $0, %fs:{counter}
	je 1f
	cmpq ${main}, %fs:{role}
	jne 1f
	addq .Ldial(%rip), %r11
	movq (%r11), %r10
	cmpq {quick_below}(%r11), %r10
	jae 2f
	incq %r10
	movq %r10, (%r11)
	cmpq $0, {limit}(%r11)
	je 3f
	xorl %r11d, %r11d
	ret
3:	movq {last}(%r11), %r10
	movq %r10, {last_but_one}(%r11)
	movq %fs:{alarm}, %r10
	subq %fs:{counter}, %r10
	movq %r10, {last}(%r11)
	xorl %r11d, %r11d
	ret
2:	subq .Ldial(%rip), %r11
1:	leaq {tick_site}(%rip), %r10
	jmp haloscope_history_hook
	.cfi_endproc

# Gives the record in r10 its clock, for a store that is sought.
function haloscope_history_stamp
	keep %r11
	movabsq ${table}, %r11
	movq (%r11), %r11
	cmpq {sought_clock}(%rip), %r11
	je 1f
	shlq ${clock_shift}, %r11
	orq %r11, %r10
	jmp 2f
1:	movq %r10, %r11
	leaq {stamp_site}(%rip), %r10
	call haloscope_history_hook
	movq %r11, %r10
2:	restore %r11
	ret
	.cfi_endproc

	.popsection
