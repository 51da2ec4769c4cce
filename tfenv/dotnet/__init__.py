"""The .NET side: which TensorFlow each binding needs, the project reader, and the C# loader."""
