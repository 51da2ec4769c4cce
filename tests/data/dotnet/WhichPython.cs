// Stands in for LostTech.WhichPython: the same type name and constructor signature.
using System;
using System.IO;
using System.Runtime.InteropServices;

namespace LostTech.WhichPython;

public record PythonEnvironment(
    FileSystemInfo InterpreterPath, FileSystemInfo Home, FileSystemInfo DynamicLibraryPath, Version LanguageVersion, Architecture? Architecture);
