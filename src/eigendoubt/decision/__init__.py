"""From evidence to a risk and a verdict. No model is called here."""
