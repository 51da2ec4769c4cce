"""The .NET side: which TensorFlow each binding needs, and the C# loader."""
