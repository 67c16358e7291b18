"""The site's settings. Build it from the checkout: sphinx-build -W -c docs . build/site"""

project = "scorewright"
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]

# The source is the whole checkout, so that a link works both there and on the site.
root_doc = "docs/index"
include_patterns = ["*.md", "docs/*.md", "specs/*.md"]
exclude_patterns = [".*", "build"]
myst_heading_anchors = 3
highlight_language = "text"

default_role = "literal"
autodoc_member_order = "bysource"
autodoc_typehints = "none"
autodoc_mock_imports = ["pyspark"]
strip_signature_backslash = True  # or `model_` would lose its underscore
napoleon_use_ivar = True
napoleon_use_param = False

html_theme = "furo"  # it loads no outside font or script
html_title = project
html_show_copyright = False
