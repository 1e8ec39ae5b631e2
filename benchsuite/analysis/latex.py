"""Users' text as LaTeX that pdflatex sets without any package."""

import unicodedata

ESCAPES = {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",
    "*": "{*}",
    **{character: f"\\{character}" for character in "&%$#_{}"},
}
# In Unicode's order. The Greek letters that LaTeX lacks look like Latin ones.
GREEK_CAPITALS = (
    r"A B \Gamma \Delta E Z H \Theta I K \Lambda M N \Xi O \Pi P \Sigma \Sigma T \Upsilon \Phi X \Psi \Omega"
)
GREEK_SMALL = (
    r"\alpha \beta \gamma \delta \varepsilon \zeta \eta \theta \iota \kappa \lambda \mu \nu \xi o \pi \rho \varsigma "
    r"\sigma \tau \upsilon \varphi \chi \psi \omega"
)
SIGNS = r"\leq \geq \neq \approx \infty \in \nabla \partial \sum \cdot \star"
MATHS = {
    **{chr(code): rf"\mathrm{{{name}}}" for code, name in enumerate(GREEK_CAPITALS.split(), 0x391)},
    **{chr(code): name for code, name in enumerate(GREEK_SMALL.split(), 0x3B1)},
    **dict(zip("≤≥≠≈∞∈∇∂∑⋅⋆", SIGNS.split())),
    "\N{MINUS SIGN}": "-",
    "\N{PRIME}": "'",
}
SCRIPTS = {"<super>": r"\textsuperscript{%s}", "<sub>": r"\textsubscript{%s}"}


def latex_text(text: str) -> str:
    return "".join(map(_character, unicodedata.normalize("NFC", text)))


def _character(character: str) -> str:
    if character in MATHS:
        return rf"\ensuremath{{{MATHS[character]}}}"
    plain = unicodedata.normalize("NFKC", character)
    if plain != character:  # a raised, lowered or styled form
        form = unicodedata.decomposition(character).partition(" ")[0]
        if form in SCRIPTS:
            return SCRIPTS[form] % latex_text(plain)
        if form in ("<font>", "<compat>", "<wide>"):
            return latex_text(plain)
    return ESCAPES.get(character, character)
