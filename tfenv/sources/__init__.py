"""Where files come from. Each outside tool stands behind one module."""
