/* The page's fixed parts, as C strings. */
    .section .rodata
    .globl page_markup, page_style, page_script
page_markup:
    .incbin "page.html"
    .byte 0
page_style:
    .incbin "page.css"
    .byte 0
page_script:
    .incbin "page_data.js"
    .incbin "page_draw.js"
    .incbin "page_input.js"
    .byte 0

    .section .note.GNU-stack, "", %progbits
