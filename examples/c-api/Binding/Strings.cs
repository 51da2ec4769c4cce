using System.Runtime.InteropServices;
using System.Text;

namespace Binding;

/// <summary>String tensors as TensorFlowSharp and ML.NET encode them, under the other import name. Up to TensorFlow 2.3.</summary>
public static class Strings
{
    const string Library = "libtensorflow";

    public static string RoundTrip(string text)
    {
        byte[] plain = Encoding.UTF8.GetBytes(text);
        nint size = TF_StringEncodedSize(plain.Length), encoded = Marshal.AllocHGlobal(size), status = TF_NewStatus();
        TF_StringEncode(plain, plain.Length, encoded, size, status);
        TF_StringDecode(encoded, size, out nint start, out nint length, status);
        return Marshal.PtrToStringUTF8(start, (int)length);
    }

    [DllImport(Library)] static extern nint TF_NewStatus();
    [DllImport(Library)] static extern nint TF_StringEncodedSize(nint length);
    [DllImport(Library)] static extern nint TF_StringEncode(byte[] source, nint length, nint target, nint size, nint status);
    [DllImport(Library)] static extern nint TF_StringDecode(nint source, nint size, out nint start, out nint length, nint status);
}
