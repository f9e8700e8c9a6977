"""Plain results to HTML and plots. Computes nothing."""
