namespace TfEnv
{
    using System;
    using System.Collections.Generic;
    using System.Text.Json;

    /// <summary>Reads optional members of a JSON object. A member of the wrong type throws.</summary>
    static class Json
    {
        public static bool Has(JsonElement parent, string name, out JsonElement value) =>
            parent.TryGetProperty(name, out value) && value.ValueKind != JsonValueKind.Null;

        public static string? Text(JsonElement parent, string name) => Has(parent, name, out var value) ? value.GetString() : null;

        public static string Required(JsonElement parent, string name) =>
            Text(parent, name) ?? throw new FormatException($"\"{name}\" is missing");

        public static List<T> List<T>(JsonElement parent, string name, Func<JsonElement, T> read) where T : class
        {
            var items = new List<T>();
            if (Has(parent, name, out var value))
            {
                foreach (var item in value.EnumerateArray())
                    items.Add(read(item));
            }
            return items;
        }

        public static List<string> Texts(JsonElement parent, string name) =>
            List(parent, name, item => item.GetString() ?? throw new FormatException($"\"{name}\" holds a null"));
    }
}
