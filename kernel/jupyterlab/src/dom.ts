/** Strings among the children become text, never markup. */
export function element<Tag extends keyof HTMLElementTagNameMap>(
  tag: Tag,
  properties: Partial<HTMLElementTagNameMap[Tag]> = {},
  ...children: (Node | string)[]
): HTMLElementTagNameMap[Tag] {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

export function button(label: string, action: () => unknown, title = ""): HTMLButtonElement {
  return element("button", { className: "haloscope-button", title, onclick: action }, label);
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}
