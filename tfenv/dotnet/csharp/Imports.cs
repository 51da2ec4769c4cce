namespace TfEnv
{
    using System;
    using System.IO;
    using System.Reflection;
    using System.Reflection.Metadata;
    using System.Reflection.PortableExecutable;
    using System.Runtime.CompilerServices;
    using System.Runtime.InteropServices;
    using System.Text;
    using System.Threading;

    /// <summary>
    /// Sends every assembly's <c>DllImport("tensorflow")</c> and <c>DllImport("libtensorflow")</c> to the selected runtime.
    /// A resolver on each assembly is the one way that wins over a stale copy beside the app.
    /// </summary>
    static class Imports
    {
        static int started;

#if !TFENV_NO_AUTOLOAD
        [ModuleInitializer]
#endif
        internal static void Redirect()
        {
            if (Interlocked.Exchange(ref started, 1) == 1)
                return;
            AppDomain.CurrentDomain.AssemblyLoad += (_, loaded) => Attach(loaded.LoadedAssembly);
            foreach (var assembly in AppDomain.CurrentDomain.GetAssemblies())
                Attach(assembly);
        }

        static bool IsTensorFlow(string name) =>
            (name.EndsWith(".dll", StringComparison.OrdinalIgnoreCase) || name.EndsWith(".so", StringComparison.Ordinal) || name.EndsWith(".dylib", StringComparison.Ordinal)
                ? name.Substring(0, name.LastIndexOf('.')) : name) is "tensorflow" or "libtensorflow";

        /// <summary>An assembly can have only one resolver, so those that do not import TensorFlow are left free to set theirs.</summary>
        static void Attach(Assembly assembly)
        {
            string name = assembly.FullName ?? "";
            if (assembly.IsDynamic || name.StartsWith("System.", StringComparison.Ordinal) || name.StartsWith("Microsoft.Win32.", StringComparison.Ordinal))
                return;
            try
            {
                if (ImportsTensorFlow(assembly))
                    NativeLibrary.SetDllImportResolver(assembly, Resolve);
            }
            catch (Exception problem) when (problem is InvalidOperationException or IOException or UnauthorizedAccessException or BadImageFormatException)
            {
                // It has a resolver already, or its file cannot be read.
            }
        }

#pragma warning disable IL3000, IL2026, IL2065, IL2075 // a single-file app's assemblies have no Location; that case is handled
        static bool ImportsTensorFlow(Assembly assembly)
        {
            if (assembly.Location == "")
                return DeclaresImport(assembly);
            return MayName(assembly.Location) && ListsModule(assembly.Location);
        }

        /// <summary>Searching a small file is quicker than loading the metadata reader, which most apps then never need.</summary>
        static bool MayName(string path) =>
            new FileInfo(path).Length > 1 << 20 || Encoding.Latin1.GetString(File.ReadAllBytes(path)).Contains("tensorflow");

        [MethodImpl(MethodImplOptions.NoInlining)]
        static bool ListsModule(string path)
        {
            using var file = new PEReader(File.OpenRead(path));
            var metadata = file.GetMetadataReader();
            int count = System.Reflection.Metadata.Ecma335.MetadataReaderExtensions.GetTableRowCount(metadata, System.Reflection.Metadata.Ecma335.TableIndex.ModuleRef);
            for (int row = 1; row <= count; row++)
            {
                var reference = metadata.GetModuleReference(System.Reflection.Metadata.Ecma335.MetadataTokens.ModuleReferenceHandle(row));
                if (IsTensorFlow(metadata.GetString(reference.Name)))
                    return true;
            }
            return false;
        }

        static bool DeclaresImport(Assembly assembly)
        {
            Type?[] types;
            try
            {
                types = assembly.GetTypes();
            }
            catch (ReflectionTypeLoadException partly)
            {
                types = partly.Types;
            }
            const BindingFlags all = BindingFlags.Static | BindingFlags.Public | BindingFlags.NonPublic | BindingFlags.DeclaredOnly;
            return Array.Exists(types, type => type != null && Array.Exists(type.GetMethods(all), method =>
                (method.Attributes & MethodAttributes.PinvokeImpl) != 0 && IsTensorFlow(method.GetCustomAttribute<DllImportAttribute>()?.Value ?? "")));
        }
#pragma warning restore IL3000, IL2026, IL2065, IL2075

        static IntPtr Resolve(string name, Assembly assembly, DllImportSearchPath? search)
        {
            if (!IsTensorFlow(name))
                return IntPtr.Zero;
            if (Activation.Library != IntPtr.Zero)
                return Activation.Library;
            var deployment = Deployment.Activate();
            // Nobody called Activate, so nobody else can tell of a fall-back to the CPU.
            foreach (var finding in deployment.Findings)
                Console.Error.WriteLine($"tfenv {finding}");
            return Activation.Library != IntPtr.Zero ? Activation.Library : throw deployment.Lacks("C library");
        }
    }
}
